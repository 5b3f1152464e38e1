/* perf's generic hardware and software events, by the names that perf gives them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pmu_event {
	const char *name;
	const char *alias; /* NULL if there is none */

	/* For struct perf_event_attr. */
	uint32_t type;
	uint64_t config;

	/* It happens only in the kernel, so counting user space alone would give a false 0. */
	bool kernel_only;
};

/* NULL for an unknown name. The pointer is the event's identity: an alias gives the same one. */
const struct pmu_event *pmu_event_find(const char *name);

/* Every name that pmu_event_find() knows, aliases included, from index 0; NULL after the last. */
const char *pmu_event_name_at(size_t index);
