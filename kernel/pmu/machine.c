#include "kernel/pmu/machine.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/scoped.h"
#include "kernel/pmu/generic.h"
#include "kernel/pmu/perf-call.h"
#include "kernel/pmu/pfm.h"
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

/* In the user space of the calling thread, which is the least that can be asked for. */
static int pmu_try_generic(uint32_t type, uint64_t config)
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

struct listing {
	pmu_visitor *visit;
	void *context;
	const struct pmu_device *device;
};

/* If the caller may not even ask, only the lack of any PMU rules an event out. */
static bool exists(const struct generic_event *event, bool has_hardware)
{
	if (event->type == PERF_TYPE_SOFTWARE)
		return true;

	int err = has_hardware ? pmu_try_generic(event->type, event->config) : -ENOENT;

	return err != -ENOENT && err != -EINVAL && err != -EOPNOTSUPP;
}

static int list_generic(const struct listing *listing, bool has_hardware)
{
	static const char *const kinds[] = {
		[PERF_TYPE_HARDWARE] = "hardware",
		[PERF_TYPE_SOFTWARE] = "software",
		[PERF_TYPE_HW_CACHE] = "cache",
	};
	struct generic_event event;
	const char *alias;
	int err = 0;

	for (size_t i = 0; !err && generic_event_at(i, &event, &alias); i++) {
		char also[64] = "";

		if (alias)
			snprintf(also, sizeof(also), "Also called %s", alias);
		if (exists(&event, has_hardware))
			err = listing->visit(
				&(struct pmu_listed){ event.name, kinds[event.type], also },
				listing->context);
	}
	return err;
}

static int list_named(const char *event, void *context)
{
	const struct listing *listing = context;
	char name[2 * LIMIT_NAME_LENGTH + sizeof("//")];
	char terms[SYSFS_TEXT_SIZE];

	if (!sysfs_read_entry(listing->device, "events", event, terms))
		return 0;
	snprintf(name, sizeof(name), "%s/%s/", listing->device->name, event);
	return listing->visit(&(struct pmu_listed){ name, listing->device->name, terms },
			      listing->context);
}

int pmu_list_events(pmu_visitor *visit, void *context)
{
	struct listing listing = { .visit = visit, .context = context };
	bool has_hardware = pmu_has_hardware();
	struct pmu_devices devices;
	int err = sysfs_read_devices(&devices);

	if (!err)
		err = list_generic(&listing, has_hardware);
	for (size_t i = 0; !err && i < devices.count; i++) {
		listing.device = &devices.items[i];
		err = sysfs_visit_events(listing.device, list_named, &listing);
	}
	free(devices.items);
	return err || !has_hardware ? err : pfm_visit_events(visit, context);
}
