#include "consumerd/source/counter-refusal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "consumerd/source/perf-call.h"
#include "proto/nearest.h"
#include "proto/pmu-event.h"

/* The highest kernel.perf_event_paranoid at which anybody may count each of these. */
#define PARANOIA_FOR_MACHINE 0
#define PARANOIA_FOR_KERNEL 1
#define PARANOIA_FOR_USER_SPACE 2

__attribute__((format(printf, 1, 2))) static char *line(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);

	va_end(arguments);
	return length < 0 ? NULL : text;
}

static char *unknown_event(const char *name)
{
	struct nearest nearest = { .wanted = name };

	for (size_t i = 0; pmu_event_name_at(i); i++)
		nearest_offer(&nearest, pmu_event_name_at(i));
	return line("%s: no such event (the nearest is %s)", name, nearest.best);
}

/* Every PMU counts cycles, and this is the least that a process can ask for. */
static bool has_pmu(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.disabled = true,
		.exclude_kernel = true,
	};
	AUTO_CLOSE int fd = perf_call_open(&attr, 0, -1);

	return fd >= 0;
}

static char *unsupported(const char *name, const struct pmu_event *event)
{
	if (event->type == PERF_TYPE_SOFTWARE)
		return line("%s: this kernel does not have it (use a newer kernel)", name);
	if (has_pmu())
		return line("%s: this CPU's PMU does not count it (choose from `perf list hw`)",
			    name);
	return line("%s: this machine has no PMU, as in many VMs (enable a virtual PMU, or use "
		    "task-clock)",
		    name);
}

static char *forbidden(const struct counter_options *options, const struct pmu_event *event)
{
	const char *subject = "the whole machine";
	int allowed = PARANOIA_FOR_MACHINE;
	int level;

	if (options->scope_pid) {
		subject = event->kernel_only ? "in the kernel" : "without privileges";
		allowed = event->kernel_only ? PARANOIA_FOR_KERNEL : PARANOIA_FOR_USER_SPACE;
	}
	if (perf_call_paranoia(&level) && level > allowed)
		return line(
			"%s: kernel.perf_event_paranoid=%d forbids counting %s (set it to %d, or "
			"grant CAP_PERFMON)",
			options->event, level, subject, allowed);
	if (options->scope_pid)
		return line("%s: not permitted to watch process %u (run as its user, or grant "
			    "CAP_PERFMON)",
			    options->event, options->scope_pid);
	return line("%s: a security policy forbids it (grant CAP_PERFMON)", options->event);
}

static char *out_of_descriptors(const char *name, size_t count)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return line("%s: needs %zu file descriptors, more than are left (raise tally-consumerd's "
		    "limit of %llu)",
		    name, count, (unsigned long long)limit.rlim_cur);
}

char *counter_refusal(const struct counter_options *options, int err, size_t descriptor_count)
{
	const char *name = options->event;
	const struct pmu_event *event = pmu_event_find(name);

	if (!event)
		return unknown_event(name);
	if (options->from_exec && !options->scope_pid)
		return line("%s: counting from an exec needs a process (give its PID)", name);
	switch (-err) {
	case ENOENT:
	case ENODEV:
	case EOPNOTSUPP:
	case EINVAL:
		return unsupported(name, event);
	case EACCES:
		return forbidden(options, event);
	case EPERM:
		return line("%s: a security policy forbids perf_event_open, as in many containers "
			    "(allow it, or grant CAP_PERFMON)",
			    name);
	case ENOSYS:
		return line("%s: perf_event_open is not available (use a kernel with "
			    "CONFIG_PERF_EVENTS)",
			    name);
	case ESRCH:
		return line("%s: no such process as %u (give the PID of a running one)", name,
			    options->scope_pid);
	case EBUSY:
		return line("%s: another program has the PMU to itself (stop that profiler)", name);
	case EMFILE:
		return out_of_descriptors(name, descriptor_count);
	case ENFILE:
		return line("%s: needs %zu file descriptors, more than the machine has left (raise "
			    "fs.file-max)",
			    name, descriptor_count);
	default:
		return line("%s: %s (try again)", name, strerrordesc_np(-err));
	}
}
