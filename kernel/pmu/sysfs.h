/* What the kernel publishes about this machine's PMUs and CPUs. Nothing is cached. */
#pragma once

#include <dirent.h>
#include <stddef.h>

#include "kernel/pmu/ranges.h"

#define SYSFS_TEXT_SIZE 4097

enum pmu_reach {
	PMU_ON_ALL_CPUS,
	PMU_ON_ITS_CORES, /* one kind of core has it */
	PMU_SHARED,       /* it serves many CPUs, such as a socket, and is read through one */
};

struct pmu_device {
	char name[LIMIT_NAME_LENGTH + 1];
	uint32_t type;
	enum pmu_reach reach;
	struct ranges cpus; /* unless it is on all */
};

struct pmu_devices {
	struct pmu_device *items; /* by name; for the caller to free */
	size_t count;
	size_t kinds_of_core; /* more than 1 on a hybrid CPU */
};

/* 0 or -errno. Without sysfs there are none. */
int sysfs_read_devices(struct pmu_devices *devices);

/* The line in the device's file @folder/@name. False if there is none. */
bool sysfs_read_entry(const struct pmu_device *device, const char *folder, const char *name,
		      char text[SYSFS_TEXT_SIZE]);

/* Calls @visit with each event that the device names, until it gives an error. */
int sysfs_visit_events(const struct pmu_device *device,
		       int (*visit)(const char *name, void *context), void *context);

/* @state is "online" or "possible". */
void sysfs_read_cpus(const char *state, struct ranges *cpus);

/* kernel.perf_event_paranoid; false if it cannot be read. */
bool sysfs_read_paranoia(int *level);
