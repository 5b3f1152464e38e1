#include "kernel/pmu/sysfs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "base/read-file.h"
#include "base/scoped.h"
#include "kernel/pmu/perf-call.h"

static bool take_number(const char **text, uint32_t limit, unsigned long *number)
{
	char *end;

	if (**text < '0' || **text > '9')
		return false;
	*number = strtoul(*text, &end, 10);
	*text = end;
	return *number < limit;
}

static bool take_range(const char **text, uint32_t limit, struct ranges *ranges)
{
	unsigned long first;
	unsigned long last;

	if (!take_number(text, limit, &first))
		return false;
	last = first;
	if (**text == '-') {
		++*text;
		if (!take_number(text, limit, &last) || last < first)
			return false;
	}
	while (first <= last)
		ranges_add(ranges, first++);
	return true;
}

bool ranges_parse(const char *text, uint32_t limit, struct ranges *ranges)
{
	*ranges = (struct ranges){ 0 };
	if (!*text)
		return true;
	do {
		if (!take_range(&text, limit, ranges))
			return false;
	} while (*text++ == ',');
	return text[-1] == '\0';
}

uint32_t ranges_end(const struct ranges *ranges)
{
	for (uint32_t word = LIMIT_CPUS / 64; word--;)
		if (ranges->words[word])
			return 64 * (word + 1) - __builtin_clzll(ranges->words[word]);
	return 0;
}

#define DEVICES "%s/sys/bus/event_source/devices"

#define read_line(text, ...)                                    \
	(read_short_file(text, SYSFS_TEXT_SIZE, __VA_ARGS__) && \
	 ((text)[strcspn(text, "\n")] = '\0', true))

bool sysfs_read_entry(const struct pmu_device *device, const char *folder, const char *name,
		      char text[SYSFS_TEXT_SIZE])
{
	return read_line(text, DEVICES "/%s/%s/%s", perf_call_root(), device->name, folder, name);
}

/* Without the dot files, and without an event's EVENT.unit, EVENT.scale and so on. */
static int is_plain_name(const struct dirent *entry)
{
	static const char *const suffixes[] = { ".unit", ".scale", ".per-pkg", ".snapshot" };
	const char *dot = strrchr(entry->d_name, '.');

	for (size_t i = 0; dot && i < ARRAY_LENGTH(suffixes); i++)
		if (strcmp(dot, suffixes[i]) == 0)
			return false;
	return entry->d_name[0] != '.';
}

static int visit_folder(const char *device, const char *folder,
			int (*visit)(const char *name, void *context), void *context)
{
	char path[PATH_MAX];
	struct dirent **entries;
	int err = 0;

	snprintf(path, sizeof(path), DEVICES "/%s/%s", perf_call_root(), device, folder);

	int count = scandir(path, &entries, is_plain_name, versionsort);

	if (count < 0)
		return errno == ENOENT || errno == EACCES ? 0 : -errno;
	for (int i = 0; i < count; i++) {
		if (!err)
			err = visit(entries[i]->d_name, context);
		free(entries[i]);
	}
	free(entries);
	return err;
}

int sysfs_visit_events(const struct pmu_device *device,
		       int (*visit)(const char *name, void *context), void *context)
{
	return visit_folder(device->name, "events", visit, context);
}

static int add_device(const char *name, void *context)
{
	struct pmu_devices *devices = context;
	struct pmu_device device = { 0 };
	char text[SYSFS_TEXT_SIZE];

	snprintf(device.name, sizeof(device.name), "%s", name);
	if (!sysfs_read_entry(&device, ".", "type", text))
		return errno == ENOENT ? 0 : -errno;
	device.type = strtoul(text, NULL, 10);
	if (sysfs_read_entry(&device, ".", "cpus", text))
		device.reach = PMU_ON_ITS_CORES;
	else if (sysfs_read_entry(&device, ".", "cpumask", text))
		device.reach = PMU_SHARED;
	if (device.reach != PMU_ON_ALL_CPUS && !ranges_parse(text, LIMIT_CPUS, &device.cpus))
		return -EBADMSG;
	if (!array_append(devices, device))
		return -ENOMEM;
	devices->kinds_of_core += device.reach == PMU_ON_ITS_CORES;
	return 0;
}

int sysfs_read_devices(struct pmu_devices *devices)
{
	*devices = (struct pmu_devices){ 0 };

	int err = visit_folder(".", ".", add_device, devices);

	if (err) {
		free(devices->items);
		*devices = (struct pmu_devices){ 0 };
	}
	return err;
}

void sysfs_read_cpus(const char *state, struct ranges *cpus)
{
	char text[SYSFS_TEXT_SIZE];

	if (read_line(text, "%s/sys/devices/system/cpu/%s", perf_call_root(), state) &&
	    ranges_parse(text, LIMIT_CPUS, cpus))
		return;
	*cpus = (struct ranges){ 0 };
	for (int cpu = 0, count = get_nprocs_conf(); cpu < count && cpu < LIMIT_CPUS; cpu++)
		ranges_add(cpus, cpu);
}

bool sysfs_read_paranoia(int *level)
{
	char text[SYSFS_TEXT_SIZE];
	char *end;

	if (!read_line(text, "%s/proc/sys/kernel/perf_event_paranoid", perf_call_root()))
		return false;
	*level = (int)strtol(text, &end, 10);
	return end != text;
}
