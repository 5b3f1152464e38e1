/* The consumer's counters, on a pretended kernel. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/kernel-release.h"
#include "consumerd/source/counter.h"
#include "proto/cells.h"
#include "tests/unit/pmu/pretended.h"

/* What was opened, and read once. */
static struct {
	char events[1024];
	struct perf_event_attr attr; /* of the first */
	char cells[256];             /* as SLOT/CPU=VALUE */
	uint64_t enabled;            /* of slot 0 */
	uint64_t running;
	uint32_t user_only;
	bool misses_a_cpu;
} seen;

static Consumer__OpenCounter request_for(const char *event, uint32_t pid)
{
	Consumer__OpenCounter request = CONSUMER__OPEN_COUNTER__INIT;

	request.event = (char *)event;
	request.scope_pid = pid;
	return request;
}

static struct source *open_as(Consumer__OpenCounter request)
{
	struct source *source = NULL;
	char *message = NULL;

	ck_assert_msg(counter_open(&request, 256, &source, &message) == 0, "%s", message);
	return source;
}

/* Destroys @source. */
static void look_at(struct source *source)
{
	Consumer__Reading reading = CONSUMER__READING__INIT;
	size_t length = 0;

	memset(&seen, 0, sizeof(seen));
	ck_assert_int_eq(source->ops->read(source, &(struct read_options){ 0 }, &reading), 0);
	for (size_t i = 0; i < reading.n_values; i++) {
		if (reading.cpus[i] < CELL_TIME_ENABLED)
			length += snprintf(seen.cells + length, sizeof(seen.cells) - length,
					   "%s%u/%u=%d", length ? " " : "", reading.slots[i],
					   reading.cpus[i], (int)reading.values[i]);
		else if (!reading.slots[i])
			*(reading.cpus[i] == CELL_TIME_ENABLED ? &seen.enabled : &seen.running) =
				reading.values[i];
	}
	snprintf(seen.events, sizeof(seen.events), "%s", open_events());
	seen.attr = kernel.events[kernel.count - open_event_count()].attr;
	seen.user_only = reading.user_only;
	seen.misses_a_cpu = reading.misses_a_cpu;
	reading_clear(&reading);
	source_destroy(source);
}

static void count(const char *event, uint32_t pid)
{
	look_at(open_as(request_for(event, pid)));
}

static void assert_refused(const char *event, uint32_t pid, int err, const char *expected)
{
	Consumer__OpenCounter request = request_for(event, pid);
	struct source *source = NULL;
	AUTO_FREE char *message = NULL;

	ck_assert_int_eq(counter_open(&request, CPUS, &source, &message), -err);
	ck_assert_ptr_null(source);
	ck_assert_msg(strstr(message, expected) == message, "got \"%s\"", message);
	ck_assert_uint_eq(open_event_count(), 0);
}

TEST(the_whole_machine_is_counted_on_each_cpu)
{
	count("instructions", 0);
	ck_assert_str_eq(seen.events, "0:1@0 0:1@1 0:1@2 0:1@3");
	ck_assert_str_eq(seen.cells, "0/0=1 0/1=2 0/2=3 0/3=4");
	ck_assert(seen.enabled == 4000 && seen.running == 4000);
	ck_assert(kernel.events[0].is_enabled && !seen.attr.exclude_kernel);
	ck_assert(!seen.user_only && !seen.misses_a_cpu);
}

TEST(cpus_beyond_the_daemon_s_count_share_the_values_of_lower_ones)
{
	Consumer__OpenCounter request = request_for("instructions", 0);
	struct source *source = NULL;
	char *message = NULL;

	ck_assert_int_eq(counter_open(&request, 3, &source, &message), 0);
	look_at(source);
	ck_assert_str_eq(seen.cells, "0/0=5 0/1=2 0/2=3");
	ck_assert(!seen.misses_a_cpu);
}

TEST(an_event_of_a_whole_package_is_counted_once_for_each)
{
	pretend_pmu_file("box/type", "9");
	pretend_pmu_file("box/events/misses", "config=1");
	pretend_pmu_file("box/events/misses.per-pkg", "1");
	for (int cpu = 0; cpu < CPUS; cpu++)
		pretend_package(cpu, cpu < 2 ? "0-1" : "2-3");
	count("box/misses/", 0);
	ck_assert_str_eq(seen.events, "9:1@0 9:1@2");
	ck_assert(!seen.misses_a_cpu);
}

TEST(offline_and_impossible_cpus_are_skipped)
{
	pretend_online("0,2-3");
	kernel.cpu_errors[1] = ENODEV;
	count("cycles", 0);
	ck_assert_str_eq(seen.cells, "0/0=1 0/2=3 0/3=4");
	ck_assert(!seen.misses_a_cpu);
}

TEST(a_cpu_that_comes_online_later_is_reported)
{
	pretend_online("0-2");

	struct source *source = open_as(request_for("cycles", 0));

	pretend_online("0-3");
	look_at(source);
	ck_assert(seen.misses_a_cpu);
}

LOOP_TEST(a_cpu_that_has_been_offline_is_reported_once_it_is_back, 4)
{
	Consumer__OpenCounter request = request_for("cycles", 0);
	bool is_back = i & 1;

	request.scope_cgroup = i & 2 ? "/" : "";
	kernel.samples[2] = (struct pmu_sample){ 3, 1, 1 };

	struct source *source = open_as(request);

	kernel.is_dead[2] = true;
	pretend_online(is_back ? "0-3" : "0-1,3");
	look_at(source);
	ck_assert_int_eq(seen.misses_a_cpu, is_back);
}

TEST(a_clock_that_moves_only_at_ticks_is_not_taken_for_a_dead_cpu)
{
	kernel.samples[2] = (struct pmu_sample){ 3, 1, 1 };
	kernel.reads_between_ticks = 4;
	count("cycles", 0);
	ck_assert(!seen.misses_a_cpu);
}

TEST(a_process_is_counted_on_a_cpu_that_comes_online_later)
{
	pretend_online("0");

	struct source *source = open_as(request_for("faults", SOME_PID));

	pretend_online("0-3");
	look_at(source);
	ck_assert_str_eq(seen.cells, "0/0=1 0/1=2 0/2=3 0/3=4");
	ck_assert(!seen.misses_a_cpu);
}

TEST(a_process_is_followed_into_its_children_from_its_exec)
{
	Consumer__OpenCounter request = request_for("faults", SOME_PID);

	request.from_exec = true;
	look_at(open_as(request));
	ck_assert(seen.attr.inherit && seen.attr.enable_on_exec && !kernel.events[0].is_enabled);
}

static void *wait_at(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

TEST(the_threads_that_a_process_already_has_are_counted)
{
	pthread_barrier_t barrier;
	pthread_t thread;

#ifdef __SANITIZE_THREAD__
	fprintf(stderr, "SKIP %s: TSan has threads of its own\n", __func__);
	return;
#endif
	pthread_barrier_init(&barrier, NULL, 2);
	ck_assert_int_eq(pthread_create(&thread, NULL, wait_at, &barrier), 0);
	count("faults", getpid());
	wait_at(&barrier);
	pthread_join(thread, NULL);
	ck_assert_str_eq(seen.cells, "0/0=2 0/1=4 0/2=6 0/3=8");
}

TEST(a_group_has_one_leader_on_each_cpu_and_a_slot_for_each_member)
{
	pretend_online("0-1");
	count("{cycles:u,instructions}:k", 0);
	ck_assert_str_eq(seen.events, "0:0@0 +0:1@0 0:0@1 +0:1@1");
	ck_assert_str_eq(seen.cells, "0/0=1 0/1=2 1/0=1 1/1=2");
	ck_assert_int_eq(kernel.events[3].leader, 2);
	ck_assert(seen.attr.exclude_kernel && !seen.attr.exclude_user && !seen.user_only);
	ck_assert(kernel.events[1].attr.exclude_user && !kernel.events[1].attr.exclude_kernel);
}

TEST(a_group_that_the_pmu_cannot_hold_is_refused_whole)
{
	kernel.group_limit = 2;
	assert_refused("{cycles,instructions,branches}", 0, EINVAL,
		       "branches: it cannot be scheduled with the rest of its group (split");
}

TEST(on_a_hybrid_cpu_an_event_opens_on_both_pmus_and_is_summed)
{
	pretend_hybrid();
	count("{instructions,r3c,cs}", 0);
	ck_assert_str_eq(seen.events,
			 "0:400000001@0 +4:3c@0 +1:3@0 0:400000001@1 +4:3c@1 +1:3@1 "
			 "0:a00000001@2 +10:3c@2 +1:3@2 0:a00000001@3 +10:3c@3 +1:3@3");
	assert_has(seen.cells, "0/0=1 0/1=2 0/2=3 0/3=4 1/0=1");
}

TEST(where_a_generic_event_cannot_name_its_pmu_the_cpu_chooses)
{
	pretend_hybrid();
	kernel.cannot_name_pmu = true;
	count("instructions", 0);
	ck_assert_str_eq(seen.events, "0:1@0 0:1@1 0:1@2 0:1@3");
}

TEST(moving_between_kinds_of_core_is_not_multiplexing)
{
	pretend_hybrid();
	kernel.task_time = 4000;
	for (int cpu = 0; cpu < CPUS; cpu++)
		kernel.samples[cpu].enabled = 4000;
	count("cycles", SOME_PID);
	ck_assert(seen.enabled == 4000 && seen.running == 4000);
}

TEST(an_event_that_one_kind_of_core_lacks_has_to_name_the_other)
{
	pretend_hybrid();
	kernel.missing = 1 << PERF_COUNT_HW_BUS_CYCLES;
	kernel.first_lacking_cpu = 2;
	assert_refused("bus-cycles", 0, ENOENT, "bus-cycles: the PMU cpu_atom does not count it");
	count("cpu_core/bus-cycles/", 0);
	ck_assert_str_eq(seen.events, "0:400000006@0 0:400000006@1");
	ck_assert(!seen.misses_a_cpu);
}

static void pretend_memory_controllers(void)
{
	pretend_pmu_file("uncore_imc_0/type", "20");
	pretend_pmu_file("uncore_imc_0/cpumask", "0,2");
	pretend_pmu_file("uncore_imc_1/type", "21");
	pretend_pmu_file("uncore_imc_1/cpumask", "0,2");
	pretend_pmu_file("uncore_imc_free_running_0/type", "22");
}

TEST(a_pmu_with_a_cpumask_opens_only_there)
{
	pretend_memory_controllers();
	count("uncore_imc_1/config=4/", 0);
	ck_assert_str_eq(seen.events, "21:4@0 21:4@2");
	ck_assert(!seen.misses_a_cpu);
	assert_refused("imc/config=4/", SOME_PID, EOPNOTSUPP, "imc/config=4/: its PMU is shared");
}

TEST(the_instances_of_a_pmu_are_summed)
{
	pretend_memory_controllers();
	count("imc/config=4/", 0);
	ck_assert_str_eq(seen.events, "20:4@0 21:4@0 20:4@2 21:4@2");
	ck_assert_str_eq(seen.cells, "0/0=2 0/2=6");
}

TEST(multiplexing_shows_in_the_times_of_the_machine)
{
	kernel.samples[2].running = 250;
	count("cycles", 0);
	ck_assert(seen.enabled == 4000 && seen.running == 3250);
}

/* A process that ran for 4000 in all, a quarter on each CPU. */
static const struct {
	const char *event;
	uint64_t enabled;
	uint64_t running;
	uint64_t total_enabled;
} process_times[] = {
	{ "cycles", 4000, 1000, 4000 }, /* time on another CPU is not multiplexing */
	{ "faults", 4000, 1000, 4000 },
	{ "cycles", 4000, 1001, 4004 }, /* it ran on after the stopwatch was read */
	{ "cycles", 4000, 500, 4000 },  /* multiplexed */
	{ "cycles", 1500, 500, 4000 },  /* the same, after children took enabled time with them */
	{ "cycles", 4000, 0, 4000 },    /* never counted */
};

LOOP_TEST(only_multiplexing_shows_in_the_times_of_a_process, ARRAY_LENGTH(process_times))
{
	kernel.task_time = 4000;
	for (int cpu = 0; cpu < CPUS; cpu++)
		kernel.samples[cpu] = (struct pmu_sample){ 0, process_times[i].enabled,
							   process_times[i].running };
	count(process_times[i].event, SOME_PID);
	ck_assert_uint_eq(seen.running, CPUS * process_times[i].running);
	ck_assert_uint_eq(seen.enabled, process_times[i].total_enabled);
}

TEST(a_small_loss_is_taken_for_drift_only_where_the_clocks_can_drift)
{
	kernel.task_time = 4000;
	for (int cpu = 0; cpu < CPUS; cpu++)
		kernel.samples[cpu] = (struct pmu_sample){ 0, 4000, 999 };
	count("cycles", SOME_PID);
	ck_assert_uint_eq(seen.enabled, kernel_is_before("6.2") ? 3996 : 4000);
}

TEST(an_event_that_cannot_be_read_is_an_error_and_not_zero)
{
	Consumer__Reading reading = CONSUMER__READING__INIT;
	AUTO(source) source = open_as(request_for("cycles", 0));

	kernel.read_error = EIO;
	ck_assert_int_eq(source->ops->read(source, &(struct read_options){ 0 }, &reading), -EIO);
}

TEST(without_privileges_only_user_space_is_counted_but_a_clock_is_whole)
{
	pretend_paranoia(2);
	count("{cycles,task-clock,faults:u,branches}", SOME_PID);
	ck_assert(seen.user_only == 0x9 && seen.attr.exclude_kernel);
	assert_has(seen.cells, "0/0=1 0/1=2 0/2=3 0/3=4");
}

TEST(a_refusal_for_paranoia_gives_its_level_and_the_one_needed)
{
	pretend_paranoia(2);
	assert_refused("{faults,cs}", SOME_PID, EACCES,
		       "cs: kernel.perf_event_paranoid=2 forbids counting in the kernel "
		       "(set it to 1, or grant CAP_PERFMON)");
	assert_refused("faults:k", SOME_PID, EACCES, "faults:k: kernel.perf_event_paranoid=2");
	assert_refused("sched:sched_switch", SOME_PID, EACCES, "sched:sched_switch: kernel.perf");
	assert_refused("faults", 0, EACCES,
		       "faults: kernel.perf_event_paranoid=2 forbids counting the whole machine "
		       "(set it to 0, or grant CAP_PERFMON)");
	pretend_paranoia(3);
	assert_refused("faults", SOME_PID, EACCES,
		       "faults: kernel.perf_event_paranoid=3 forbids counting without privileges "
		       "(set it to 2, or grant CAP_SYS_ADMIN)");
}

TEST(a_pmu_without_modes_needs_the_kernel_and_takes_no_modifier)
{
	pretend_pmu_file("msr/type", "9");
	kernel.modeless_type = 9;
	assert_refused("msr/config=0/u", SOME_PID, EINVAL,
		       "msr/config=0/u: the PMU msr cannot tell user space from the kernel");
	pretend_paranoia(2);
	assert_refused(
		"msr/config=0/", SOME_PID, EACCES,
		"msr/config=0/: kernel.perf_event_paranoid=2 forbids counting in the kernel");
}

TEST(a_missing_pmu_is_told_from_a_missing_event)
{
	pretend_paranoia(2);
	kernel.missing = 1 << PERF_COUNT_HW_BUS_CYCLES;
	assert_refused("bus-cycles", SOME_PID, ENOENT,
		       "bus-cycles: this CPU's PMU does not count it (see `tallyctl list-events");
	kernel.missing = UINT64_MAX;
	assert_refused("bus-cycles", SOME_PID, ENOENT,
		       "bus-cycles: this machine has no PMU, as in many VMs "
		       "(enable a virtual PMU, or use task-clock)");
}

TEST(an_event_that_opens_on_no_cpu_is_refused)
{
	kernel.refusal = ENODEV;
	assert_refused("cgroup-switches", 0, ENODEV,
		       "cgroup-switches: this kernel does not have it (use a newer kernel)");
}

TEST(running_out_of_descriptors_is_undone_and_says_how_many_are_needed)
{
	kernel.cpu_errors[2] = EMFILE;
	assert_refused("{cycles,cs}", 0, EMFILE, "{cycles,cs}: needs 8 file descriptors");
	ck_assert_uint_eq(kernel.count, 4);
}

TEST(a_process_that_is_gone_or_not_ours_is_named)
{
	assert_refused("faults", UINT32_MAX, ESRCH,
		       "faults: no such process as 4294967295 (give the PID of a running one)");
	kernel.refusal = ESRCH;
	assert_refused("faults", SOME_PID, ESRCH,
		       "faults: no such process as 5000000 (give the PID of a running one)");
	kernel.refusal = EACCES;
	assert_refused("faults", SOME_PID, EACCES,
		       "faults: not permitted to watch process 5000000 "
		       "(run as its user, or grant CAP_PERFMON)");
}

/* What the session daemon holds after the consumer has gone. */
static struct fd_bundle bundle_of(const char *event, uint32_t pid)
{
	struct source *source = open_as(request_for(event, pid));
	struct fd_bundle bundle = { 0 };

	ck_assert_int_eq(source->ops->describe(source, &bundle), 0);
	source_destroy(source);
	for (size_t i = 0; i < bundle.fd_count; i++) {
		ck_assert(kernel.events[bundle.fds[i]].is_enabled);
		kernel.events[bundle.fds[i]].is_open = true;
	}
	return bundle;
}

TEST(an_adopted_counter_reads_as_the_described_one_did)
{
	struct source *source;

	pretend_paranoia(2);
	kernel.task_time = 8000;

	struct fd_bundle bundle = bundle_of("{cycles,faults:u}", SOME_PID);

	ck_assert_int_eq(counter_adopt(&bundle, &source), 0);
	fd_bundle_close(&bundle);
	look_at(source);
	ck_assert_str_eq(seen.cells, "0/0=1 0/1=2 0/2=3 0/3=4 1/0=1 1/1=2 1/2=3 1/3=4");
	ck_assert(seen.user_only == 1 && seen.enabled == 8000 && seen.running == 4000);
}

/* Two members on CPU 1 of 2, for the whole machine, on a little-endian host. */
static const uint8_t state_v1[1072] = {
	[0] = 1, [12] = 2, [16] = 2, [40] = 2, [1064] = 1, 0, 0, 1, 1, 0, 1, 0,
};

TEST(a_state_with_a_newer_version_and_more_bytes_is_adopted)
{
	uint8_t newer[sizeof(state_v1) + 24] = { 0 };
	struct fd_bundle bundle;
	struct source *source;

	memcpy(newer, state_v1, sizeof(state_v1));
	newer[0] = 7;
	ck_assert_int_eq(fd_bundle_init(&bundle, 0, newer, sizeof(newer), 2), 0);
	for (int member = 0; member < 2; member++)
		bundle.fds[member] =
			perf_call_open(&(struct perf_event_attr){ .read_format = 1 }, -1, 1, -1, 0);
	ck_assert_int_eq(counter_adopt(&bundle, &source), 0);
	fd_bundle_close(&bundle);
	look_at(source);
	ck_assert_str_eq(seen.cells, "0/1=2 1/1=2");
}

TEST(the_first_version_of_the_state_stays_readable_and_a_damaged_one_is_refused)
{
	struct fd_bundle bundle;
	struct source *source;

	ck_assert_int_eq(fd_bundle_init(&bundle, 0, state_v1, sizeof(state_v1), 2), 0);
	bundle.state[4] = 0x80; /* a required feature that is unknown */
	ck_assert_int_eq(counter_adopt(&bundle, &source), -EPROTONOSUPPORT);
	bundle.state[4] = 0;
	bundle.state[1065] = 0x7f; /* a CPU that no machine has */
	ck_assert_int_eq(counter_adopt(&bundle, &source), -EBADMSG);
	bundle.state[1065] = 0;
	for (int member = 0; member < 2; member++)
		bundle.fds[member] =
			perf_call_open(&(struct perf_event_attr){ .read_format = 1 }, -1, 1, -1, 0);
	ck_assert_int_eq(counter_adopt(&bundle, &source), 0);
	fd_bundle_close(&bundle);
	look_at(source);
	ck_assert_str_eq(seen.cells, "0/1=2 1/1=2");
}
