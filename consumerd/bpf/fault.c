#include "consumerd/bpf/fault.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int fault_set(struct fault *fault, int err, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(fault->message, sizeof(fault->message), format, arguments);
	va_end(arguments);
	return err;
}

static const char *remedy_for(int err)
{
	switch (-err) {
	case EPERM:
	case EACCES:
		return " (tally-consumerd needs root, or CAP_BPF and CAP_PERFMON, and a kernel "
		       "that is not locked down)";
	case ENOSYS:
	case EINVAL:
	case EOPNOTSUPP:
		return " (this takes Linux 5.15 or later, with CONFIG_BPF_SYSCALL and "
		       "CONFIG_BPF_EVENTS)";
	case EMFILE:
		return " (raise tally-consumerd's limit on open files)";
	case ENOMEM:
		return " (lower the channel's maximum key count, or raise tally-consumerd's limit "
		       "on memory)";
	default:
		return "";
	}
}

int fault_from_call(struct fault *fault, int err, const char *doing)
{
	return fault_set(fault, err, "cannot %s: %s%s", doing, strerror(-err), remedy_for(err));
}

void fault_name(struct fault *fault, const char *subject)
{
	struct fault cause = *fault;

	fault_set(fault, 0, "%s: %s", subject, cause.message);
}
