#include "kernel/pmu/generic.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/scoped.h"
#include "base/text.h"

#define HARDWARE(id) .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_##id
#define SOFTWARE(id) .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_##id

struct row {
	const char *name;
	const char *alias;
	uint64_t config;
	uint32_t type;
	bool kernel_only;
};

/* perf's `dummy` and `bpf-output` are left out, because they never count anything. */
static const struct row rows[] = {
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

/* A cache event is CACHE-OPERATIONS, or CACHE-OPERATION-misses. */
static const char *const caches[] = {
	[PERF_COUNT_HW_CACHE_L1D] = "L1-dcache", [PERF_COUNT_HW_CACHE_L1I] = "L1-icache",
	[PERF_COUNT_HW_CACHE_LL] = "LLC",        [PERF_COUNT_HW_CACHE_DTLB] = "dTLB",
	[PERF_COUNT_HW_CACHE_ITLB] = "iTLB",     [PERF_COUNT_HW_CACHE_BPU] = "branch",
	[PERF_COUNT_HW_CACHE_NODE] = "node",
};

/* By the kernel's number for the operation, and then for the result. */
static const char *const outcomes[][2] = {
	[PERF_COUNT_HW_CACHE_OP_READ] = { "loads", "load-misses" },
	[PERF_COUNT_HW_CACHE_OP_WRITE] = { "stores", "store-misses" },
	[PERF_COUNT_HW_CACHE_OP_PREFETCH] = { "prefetches", "prefetch-misses" },
};

static bool cache_event_at(size_t index, struct generic_event *event)
{
	uint64_t result = index % 2;
	uint64_t operation = index / 2 % ARRAY_LENGTH(outcomes);
	uint64_t cache = index / 2 / ARRAY_LENGTH(outcomes);

	if (cache >= ARRAY_LENGTH(caches))
		return false;
	*event = (struct generic_event){
		.type = PERF_TYPE_HW_CACHE,
		.config = cache | operation << 8 | result << 16,
	};
	snprintf(event->name, sizeof(event->name), "%s-%s", caches[cache],
		 outcomes[operation][result]);
	return true;
}

bool generic_event_at(size_t index, struct generic_event *event, const char **alias)
{
	*alias = NULL;
	if (index >= ARRAY_LENGTH(rows))
		return cache_event_at(index - ARRAY_LENGTH(rows), event);

	const struct row *row = &rows[index];

	*event = (struct generic_event){
		.type = row->type,
		.config = row->config,
		.kernel_only = row->kernel_only,
	};
	snprintf(event->name, sizeof(event->name), "%s", row->name);
	*alias = row->alias;
	return true;
}

bool generic_event_find(const char *name, struct generic_event *event)
{
	const char *alias;

	for (size_t i = 0; generic_event_at(i, event, &alias); i++) {
		if (strcmp(name, event->name) == 0 || (alias && strcmp(name, alias) == 0))
			return true;
		if (event->type == PERF_TYPE_HW_CACHE && strcasecmp(name, event->name) == 0)
			return true;
	}
	return false;
}

bool raw_event_parse(const char *name, uint64_t *config)
{
	if (*name++ != 'r')
		return false;
	skip_prefix(&name, "0x");

	size_t digits = strspn(name, "0123456789abcdefABCDEF");

	if (!digits || digits > 16 || name[digits])
		return false;
	*config = strtoull(name, NULL, 16);
	return true;
}
