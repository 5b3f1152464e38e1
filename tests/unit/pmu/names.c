/* What names mean, on a pretended machine. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "kernel/pmu/event.h"
#include "kernel/pmu/machine.h"
#include "tests/unit/pmu/pretended.h"

static struct fault fault;

static void pretend_terms(void)
{
	pretend_pmu_file("cpu/format/event", "config:0-7,32-35");
	pretend_pmu_file("cpu/format/umask", "config:8-15");
	pretend_pmu_file("cpu/format/inv", "config:23");
	pretend_pmu_file("cpu/format/ldlat", "config1:0-15");
	pretend_pmu_file("cpu/format/far", "config3:0-7");
	pretend_pmu_file("cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
	pretend_pmu_file("cpu/events/mem-loads.unit", "Loads");
	pretend_pmu_file("cpu/events/per-core", "event=2,umask=?");
}

static const struct {
	const char *spelling;
	uint32_t type;
	uint64_t config[2];
} codes[] = {
	{ "branches", PERF_TYPE_HARDWARE, { PERF_COUNT_HW_BRANCH_INSTRUCTIONS } },
	{ "faults", PERF_TYPE_SOFTWARE, { PERF_COUNT_SW_PAGE_FAULTS } },
	{ "L1-dcache-loads", PERF_TYPE_HW_CACHE, { 0 } },
	{ "LLC-store-misses", PERF_TYPE_HW_CACHE, { 0x10102 } },
	{ "dTLB-prefetches", PERF_TYPE_HW_CACHE, { 0x203 } },
	{ "r1a8", PERF_TYPE_RAW, { 0x1a8 } },
	{ "cpu/r1a8/", CORE_TYPE, { 0x1a8 } },
	{ "cpu/event=0x28f,umask=3,inv/", CORE_TYPE, { 0x20080038f } },
	{ "cpu/config=010,config1=0x10/", CORE_TYPE, { 10, 16 } },
	{ "cpu/mem-loads/", CORE_TYPE, { 0x1cd, 3 } },
	{ "cpu/mem-loads,ldlat=32/", CORE_TYPE, { 0x1cd, 32 } },
	{ "cpu/per-core,umask=1/", CORE_TYPE, { 0x102 } },
	{ "cpu/instructions/", PERF_TYPE_HARDWARE, { PERF_COUNT_HW_INSTRUCTIONS } },
	{ "mem-loads", CORE_TYPE, { 0x1cd, 3 } },
	{ "sched:sched_switch", PERF_TYPE_TRACEPOINT, { SCHED_SWITCH_ID } },
#ifdef __x86_64__
	{ "RETIRED_INSTRUCTIONS:u", PERF_TYPE_RAW, { 0xc0 } },
	{ "amd64_fam17h_zen2::LS_DISPATCH:STORE_DISPATCH", PERF_TYPE_RAW, { 0x229 } },
#endif
};

LOOP_TEST(each_kind_of_name_has_its_code, ARRAY_LENGTH(codes))
{
	AUTO(pmu_group) group = NULL;

	pretend_terms();
	ck_assert_msg(!pmu_group_new(codes[i].spelling, &group, &fault), "%s", fault.message);
	ck_assert_uint_eq(group->events[0].code_count, 1);
	ck_assert_uint_eq(group->events[0].codes->type, codes[i].type);
	ck_assert_uint_eq(group->events[0].codes->config[0], codes[i].config[0]);
	ck_assert_uint_eq(group->events[0].codes->config[1], codes[i].config[1]);
}

static const struct {
	const char *spelling;
	int err;
	const char *cause;
} unknown[] = {
	{ "page-fualts", ENXIO, "page-fualts: no such event (the nearest is page-faults)" },
	{ "{cs,cylces}", ENXIO, "cylces: no such event (the nearest is cycles)" },
	{ "cpx/event=1/", ENXIO, "no such PMU (the nearest is cpu)" },
	{ "cpu/evnt=1/", ENXIO, "has no event or term 'evnt'" },
	{ "cpu/event=0x1000/", EINVAL, "a number of 12 bits" },
	{ "cpu/umask=-1/", EINVAL, "a number of 8 bits" },
	{ "cpu/config=18446744073709551616/", EINVAL, "a number of 64 bits" },
	{ "cpu/per-core/", EINVAL, "umask=VALUE" },
	{ "cpu/far=1/", EINVAL, "outside config" },
	{ "sched:nothing", ENXIO, "no such tracepoint" },
#ifdef __x86_64__
	{ "LS_DISPATCH:NOTHING", EINVAL, "LS_DISPATCH:NOTHING: invalid" },
	{ "RETIRED_INSTRUCTIONS:u:c=1", EINVAL, "they come last" },
#endif
};

LOOP_TEST(a_name_that_means_nothing_here_is_refused_with_its_cause, ARRAY_LENGTH(unknown))
{
	struct pmu_group *group;

	pretend_terms();
	ck_assert_int_eq(pmu_group_new(unknown[i].spelling, &group, &fault), -unknown[i].err);
	assert_has(fault.message, unknown[i].cause);
}

TEST(a_tracepoint_behind_a_closed_tracefs_is_not_called_unknown)
{
	struct pmu_group *group;

	kernel.tracefs_error = EPERM;
	ck_assert_int_eq(pmu_group_new("sched:sched_switch", &group, &fault), -EPERM);
	assert_has(fault.message, "cannot look for it in tracefs");
}

/* Every listed name has to be one that can be looked up. */
static int collect(const struct pmu_listed *event, void *stream)
{
	AUTO(pmu_group) group = NULL;

	if (!strstr(event->name, "per-core"))
		ck_assert_msg(!pmu_group_new(event->name, &group, &fault), "%s", fault.message);
	fprintf(stream, " %s ", event->name);
	return 0;
}

static char *list(void)
{
	char *text;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	ck_assert_int_eq(pmu_list_events(collect, stream), 0);
	fclose(stream);
	return text;
}

TEST(the_list_has_what_the_machine_can_count)
{
	pretend_terms();
	kernel.missing = 1 << PERF_COUNT_HW_BUS_CYCLES;

	AUTO_FREE char *names = list();

	ck_assert(strstr(names, " cpu-cycles ") && strstr(names, " LLC-load-misses ") &&
		  strstr(names, " task-clock ") && strstr(names, " cpu/mem-loads/ "));
	ck_assert(!strstr(names, " bus-cycles ") && !strstr(names, ".unit"));
#ifdef __x86_64__
	ck_assert(strstr(names, "LS_DISPATCH:STORE_DISPATCH "));
#endif
}

TEST(without_a_pmu_the_list_has_no_hardware_event)
{
	kernel.missing = UINT64_MAX;

	AUTO_FREE char *names = list();

	ck_assert(strstr(names, " task-clock "));
	ck_assert(!strstr(names, "cycles") && !strstr(names, "LLC") && !strstr(names, "RETIRED"));
}

TEST(a_list_of_pmus_that_fails_midway_is_empty)
{
	struct pmu_devices devices;

	pretend_pmu_file("zzz/type", "99");
	pretend_pmu_file("zzz/cpumask", "nonsense");
	ck_assert_int_eq(sysfs_read_devices(&devices), -EBADMSG);
	ck_assert(!devices.items && !devices.count);
}
