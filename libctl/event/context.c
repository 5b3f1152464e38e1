#include "libctl/event/context.h"

#include <errno.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

uint32_t context_cpu(void)
{
	int saved_errno = errno;
	int cpu = sched_getcpu();

	errno = saved_errno;
	return cpu < 0 ? 0 : cpu;
}

static int64_t read_number(enum context_field field)
{
	switch (field) {
	case CONTEXT_VPID:
		return getpid();
	case CONTEXT_VTID:
		return syscall(SYS_gettid);
	case CONTEXT_VUID:
		return getuid();
	case CONTEXT_VGID:
		return getgid();
	default:
		return context_cpu();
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
