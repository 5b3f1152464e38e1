#include "kernel/pmu/ability.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>

#include "kernel/pmu/perf-call.h"
#include "kernel/pmu/sysfs.h"

static int try_open(struct perf_event_attr attr, pid_t pid, int cpu, unsigned long flags)
{
	attr.size = sizeof(attr);
	attr.disabled = true;

	int fd = perf_call_open(&attr, pid, cpu, -1, flags);

	if (fd < 0)
		return fd;
	perf_call_close(fd);
	return 0;
}

int pmu_try_generic(uint32_t type, uint64_t config)
{
	return try_open(
		(struct perf_event_attr){ .type = type, .config = config, .exclude_kernel = true },
		0, -1, 0);
}

int pmu_try_scope(pid_t pid, int cpu, unsigned long flags, bool in_kernel)
{
	return try_open((struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
						  .config = PERF_COUNT_SW_DUMMY,
						  .exclude_kernel = !in_kernel },
			pid, cpu, flags);
}

bool pmu_has_hardware(void)
{
	/* Every PMU counts cycles. */
	int err = pmu_try_generic(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
	struct pmu_devices devices;

	if ((err != -EACCES && err != -EPERM) || sysfs_read_devices(&devices))
		return !err;

	bool found = devices.kinds_of_core;

	for (size_t i = 0; i < devices.count; i++)
		found |= devices.items[i].type == PERF_TYPE_RAW;
	free(devices.items);
	return found;
}
