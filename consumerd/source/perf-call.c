#include "consumerd/source/perf-call.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "proto/scoped.h"

int perf_call_open(const struct perf_event_attr *attr, pid_t pid, int cpu)
{
	int fd = (int)syscall(SYS_perf_event_open, attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

bool perf_call_paranoia(int *level)
{
	AUTO_CLOSE int fd = open("/proc/sys/kernel/perf_event_paranoid", O_RDONLY | O_CLOEXEC);
	char text[16] = { 0 };
	char *end;

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return false;
	*level = (int)strtol(text, &end, 10);
	return end != text;
}

unsigned int perf_call_possible_cpus(void)
{
	return get_nprocs_conf();
}
