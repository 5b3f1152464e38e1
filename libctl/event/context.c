#include "libctl/event/context.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libctl/event/host.h"

/* Raw system calls, since libc's may be interposed. A 32-bit machine's plain ones give 16 bits. */
#ifdef SYS_getuid32
#define CALL_GETUID SYS_getuid32
#define CALL_GETGID SYS_getgid32
#else
#define CALL_GETUID SYS_getuid
#define CALL_GETGID SYS_getgid
#endif

static int64_t read_number(enum context_field field)
{
	switch (field) {
	case CONTEXT_VPID:
		return syscall(SYS_getpid);
	case CONTEXT_VTID:
		return syscall(SYS_gettid);
	case CONTEXT_VUID:
		return (uid_t)syscall(CALL_GETUID);
	case CONTEXT_VGID:
		return (gid_t)syscall(CALL_GETGID);
	default:
		return host_cpu();
	}
}

void context_read(struct context *context, uint32_t mask)
{
	int saved_errno = errno;

	*context = (struct context){ .values[CONTEXT_PROCNAME].as_string = context->procname };
	if (mask & 1U << CONTEXT_PROCNAME)
		syscall(SYS_prctl, PR_GET_NAME, context->procname);
	for (enum context_field field = CONTEXT_VPID; field < CONTEXT_USER_COUNT; field++)
		if (mask & 1U << field)
			context->values[field].as_signed = read_number(field);
	errno = saved_errno;
}
