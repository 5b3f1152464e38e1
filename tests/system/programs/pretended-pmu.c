/*
 * Linked into a consumer, this stands in for the hardware events of perf_event_open. Each is a
 * file in $PRETENDED_PMU, named after its config, that has "VALUE ENABLED RUNNING" for one CPU.
 * Closing one waits for as long as the test has that folder locked.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/scoped.h"
#include "kernel/pmu/perf-call.h"

/* The linker's --wrap knows these by their assembler names. */
#define WRAP(name)                                                                   \
	__typeof__(perf_call_##name) real_##name __asm__("__real_perf_call_" #name); \
	__typeof__(perf_call_##name) wrap_##name __asm__("__wrap_perf_call_" #name)

WRAP(open);
WRAP(ioctl);
WRAP(read);
WRAP(close);

static bool is_pretended(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_CUR) >= 0;
}

static const char *folder(void)
{
	return getenv("PRETENDED_PMU") ?: ".";
}

int wrap_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int leader,
	      unsigned long flags)
{
	char path[PATH_MAX];

	if (attr->type != PERF_TYPE_HARDWARE)
		return real_open(attr, pid, cpu, leader, flags);
	snprintf(path, sizeof(path), "%s/%llu", folder(), attr->config);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

int wrap_ioctl(int fd, unsigned long request)
{
	return is_pretended(fd) ? 0 : real_ioctl(fd, request);
}

int wrap_read(int fd, struct pmu_sample *sample)
{
	char text[128] = "";
	char *next = text;

	if (!is_pretended(fd))
		return real_read(fd, sample);
	if (pread(fd, text, sizeof(text) - 1, 0) < 0)
		return -errno;
	sample->value = strtoull(next, &next, 10);
	sample->enabled = strtoull(next, &next, 10);
	sample->running = strtoull(next, &next, 10);
	return 0;
}

void wrap_close(int fd)
{
	AUTO_CLOSE int lock = open(folder(), O_RDONLY | O_CLOEXEC);

	if (is_pretended(fd))
		flock(lock, LOCK_SH);
	real_close(fd);
}
