#include "proto/pmu-event.h"

#include <linux/perf_event.h>
#include <string.h>

#include "proto/scoped.h"

#define HARDWARE(id) .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_##id
#define SOFTWARE(id) .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_##id

/* perf's `dummy` and `bpf-output` are left out, because they never count anything. */
static const struct pmu_event events[] = {
	{ .name = "cpu-cycles", .alias = "cycles", HARDWARE(CPU_CYCLES) },
	{ .name = "instructions", HARDWARE(INSTRUCTIONS) },
	{ .name = "cache-references", HARDWARE(CACHE_REFERENCES) },
	{ .name = "cache-misses", HARDWARE(CACHE_MISSES) },
	{ .name = "branch-instructions", .alias = "branches", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ .name = "branch-misses", HARDWARE(BRANCH_MISSES) },
	{ .name = "bus-cycles", HARDWARE(BUS_CYCLES) },
	{ .name = "stalled-cycles-frontend",
	  .alias = "idle-cycles-frontend",
	  HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ .name = "stalled-cycles-backend",
	  .alias = "idle-cycles-backend",
	  HARDWARE(STALLED_CYCLES_BACKEND) },
	{ .name = "ref-cycles", HARDWARE(REF_CPU_CYCLES) },

	{ .name = "cpu-clock", SOFTWARE(CPU_CLOCK) },
	{ .name = "task-clock", SOFTWARE(TASK_CLOCK) },
	{ .name = "page-faults", .alias = "faults", SOFTWARE(PAGE_FAULTS) },
	{ .name = "minor-faults", SOFTWARE(PAGE_FAULTS_MIN) },
	{ .name = "major-faults", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ .name = "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS) },
	{ .name = "emulation-faults", SOFTWARE(EMULATION_FAULTS) },
	{ .name = "context-switches",
	  .alias = "cs",
	  SOFTWARE(CONTEXT_SWITCHES),
	  .kernel_only = true },
	{ .name = "cpu-migrations",
	  .alias = "migrations",
	  SOFTWARE(CPU_MIGRATIONS),
	  .kernel_only = true },
	{ .name = "cgroup-switches", SOFTWARE(CGROUP_SWITCHES), .kernel_only = true },
};

const struct pmu_event *pmu_event_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(events); i++) {
		const struct pmu_event *event = &events[i];

		if (strcmp(name, event->name) == 0 ||
		    (event->alias && strcmp(name, event->alias) == 0))
			return event;
	}
	return NULL;
}

const char *pmu_event_name_at(size_t index)
{
	for (size_t i = 0; i < ARRAY_LENGTH(events); i++) {
		if (index-- == 0)
			return events[i].name;
		if (events[i].alias && index-- == 0)
			return events[i].alias;
	}
	return NULL;
}
