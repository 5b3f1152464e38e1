#include "kernel/pmu/list.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>

#include "base/scoped.h"
#include "kernel/pmu/ability.h"
#include "kernel/pmu/generic.h"
#include "kernel/pmu/pfm.h"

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
