/* Counters, on a pretended kernel: this file takes the place of consumerd/source/perf-call.c. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "consumerd/source/counter.h"
#include "consumerd/source/perf-call.h"
#include "proto/pmu-event.h"
#include "tests/unit/consumer/handmade.h"
#include "tests/unit/consumer/suites.h"

#define CPUS 4

/* Above the kernel's highest, so that it has no threads in /proc. */
#define SOME_PID 5000000

struct sample {
	uint64_t value;
	uint64_t enabled;
	uint64_t running;
};

static struct {
	int paranoia;
	int refusal;      /* of everything */
	uint64_t missing; /* a bit for each hardware event that the PMU lacks */
	int cpu_errors[CPUS];
	struct sample samples[CPUS];
	uint64_t task_time;

	struct perf_event_attr last_attr; /* of those bound to a CPU */
	int fds[64];
	size_t fd_count;
} kernel;

static struct source *source;
static Consumer__Reading reading = CONSUMER__READING__INIT;

static int refusal_of(const struct perf_event_attr *attr, pid_t pid, int cpu)
{
	if (kernel.refusal)
		return kernel.refusal;
	if (kernel.paranoia > 2 || (kernel.paranoia > 1 && !attr->exclude_kernel) ||
	    (kernel.paranoia > 0 && pid == -1))
		return EACCES;
	if (cpu >= CPUS)
		return EINVAL;
	if (attr->type == PERF_TYPE_HARDWARE && (kernel.missing >> attr->config & 1))
		return ENOENT;
	return cpu < 0 ? 0 : kernel.cpu_errors[cpu];
}

int perf_call_open(const struct perf_event_attr *attr, pid_t pid, int cpu)
{
	struct sample sample = { 0, kernel.task_time, kernel.task_time };
	int refusal = refusal_of(attr, pid, cpu);

	if (refusal)
		return -refusal;
	if (cpu >= 0) {
		sample = kernel.samples[cpu];
		kernel.last_attr = *attr;
	}
	int fd = memfd_create("event", 0);

	ck_assert_int_eq(pwrite(fd, &sample, sizeof(sample), 0), sizeof(sample));
	ck_assert_uint_lt(kernel.fd_count, ARRAY_LENGTH(kernel.fds));
	kernel.fds[kernel.fd_count++] = fd;
	return fd;
}

bool perf_call_paranoia(int *level)
{
	*level = kernel.paranoia;
	return true;
}

unsigned int perf_call_possible_cpus(void)
{
	return CPUS;
}

static void setup(void)
{
	memset(&kernel, 0, sizeof(kernel));
	for (int cpu = 0; cpu < CPUS; cpu++)
		kernel.samples[cpu] = (struct sample){ cpu + 1, 1000, 1000 };
}

static void teardown(void)
{
	reading_clear(&reading);
	if (source)
		source_destroy(TAKE(source));
	for (size_t i = 0; i < kernel.fd_count; i++)
		ck_assert_msg(fcntl(kernel.fds[i], F_GETFD) < 0, "a descriptor was left open");
}

static void count_with(struct counter_options options)
{
	char *message = NULL;

	ck_assert_msg(counter_open(&options, &source, &message) == 0, "%s", message);
	ck_assert_int_eq(source->ops->read(source, &reading), 0);
}

static void count(const char *event, uint32_t pid)
{
	count_with((struct counter_options){ event, CPUS, pid, false });
}

static void assert_refused(const char *event, uint32_t pid, int err, const char *expected)
{
	struct counter_options options = { event, CPUS, pid, false };
	AUTO_FREE char *message = NULL;

	ck_assert_int_eq(counter_open(&options, &source, &message), -err);
	ck_assert_ptr_null(source);
	ck_assert_str_eq(message, expected);
}

START_TEST(every_listed_name_is_found_and_an_alias_is_the_same_event)
{
	size_t names = 0;

	for (; pmu_event_name_at(names); names++)
		ck_assert_ptr_nonnull(pmu_event_find(pmu_event_name_at(names)));
	ck_assert_uint_eq(names, 27);
	ck_assert_ptr_eq(pmu_event_find("cs"), pmu_event_find("context-switches"));
	ck_assert_ptr_ne(pmu_event_find("faults"), pmu_event_find("minor-faults"));
	ck_assert_ptr_null(pmu_event_find(""));
}

START_TEST(the_whole_machine_is_counted_on_each_cpu)
{
	count("instructions", 0);
	assert_cells(&reading, "0/0=1 0/1=2 0/2=3 0/3=4");
	ck_assert(reading.time_enabled == 4000 && reading.time_running == 4000);
	ck_assert(kernel.last_attr.type == PERF_TYPE_HARDWARE &&
		  kernel.last_attr.config == PERF_COUNT_HW_INSTRUCTIONS);
	ck_assert(!kernel.last_attr.disabled && !kernel.last_attr.exclude_kernel);
	ck_assert(!reading.user_only);
}

START_TEST(offline_and_impossible_cpus_are_skipped)
{
	kernel.cpu_errors[1] = ENODEV;
	count_with((struct counter_options){ .event = "cycles", .cpu_count = 256 });
	assert_cells(&reading, "0/0=1 0/2=3 0/3=4");
}

START_TEST(a_process_is_followed_into_its_children_from_its_exec)
{
	count_with((struct counter_options){ "faults", CPUS, SOME_PID, true });
	ck_assert(kernel.last_attr.inherit && kernel.last_attr.disabled &&
		  kernel.last_attr.enable_on_exec);
}

static void *wait_at(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

START_TEST(the_threads_that_a_process_already_has_are_counted)
{
	pthread_barrier_t barrier;
	pthread_t thread;

	pthread_barrier_init(&barrier, NULL, 2);
	ck_assert_int_eq(pthread_create(&thread, NULL, wait_at, &barrier), 0);
	count("faults", getpid());
	wait_at(&barrier);
	pthread_join(thread, NULL);
	assert_cells(&reading, "0/0=2 0/1=4 0/2=6 0/3=8");
}

START_TEST(multiplexing_shows_in_the_times_of_the_machine)
{
	kernel.samples[2].running = 250;
	count("cycles", 0);
	ck_assert(reading.time_enabled == 4000 && reading.time_running == 3250);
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
	{ "cycles", 4000, 999, 3996 },  /* the two drifted apart */
	{ "cycles", 4000, 500, 4000 },  /* multiplexed */
	{ "cycles", 1500, 500, 4000 },  /* the same, after children took enabled time with them */
	{ "cycles", 4000, 0, 4000 },    /* never counted */
};

START_TEST(only_multiplexing_shows_in_the_times_of_a_process)
{
	kernel.task_time = 4000;
	for (int cpu = 0; cpu < CPUS; cpu++)
		kernel.samples[cpu] =
			(struct sample){ 0, process_times[_i].enabled, process_times[_i].running };
	count(process_times[_i].event, SOME_PID);
	ck_assert_uint_eq(reading.time_running, CPUS * process_times[_i].running);
	ck_assert_uint_eq(reading.time_enabled, process_times[_i].total_enabled);
}

START_TEST(an_event_that_cannot_be_read_is_an_error_and_not_zero)
{
	count("cycles", 0);
	reading_clear(&reading);
	/* Each pretended event has one sample, and then ends as a real one in its error state. */
	ck_assert_int_eq(source->ops->read(source, &reading), -EIO);
}

START_TEST(without_privileges_only_user_space_is_counted)
{
	kernel.paranoia = 2;
	count("cycles", SOME_PID);
	ck_assert(reading.user_only && kernel.last_attr.exclude_kernel);
	assert_cells(&reading, "0/0=1 0/1=2 0/2=3 0/3=4");
}

START_TEST(a_clock_is_whole_even_without_privileges)
{
	kernel.paranoia = 2;
	count("task-clock", SOME_PID);
	ck_assert(!reading.user_only);
}

START_TEST(a_refusal_for_paranoia_gives_its_level_and_the_one_needed)
{
	kernel.paranoia = 2;
	assert_refused("cs", SOME_PID, EACCES,
		       "cs: kernel.perf_event_paranoid=2 forbids counting in the kernel "
		       "(set it to 1, or grant CAP_PERFMON)");
	assert_refused("faults", 0, EACCES,
		       "faults: kernel.perf_event_paranoid=2 forbids counting the whole machine "
		       "(set it to 0, or grant CAP_PERFMON)");
	kernel.paranoia = 3;
	assert_refused("faults", SOME_PID, EACCES,
		       "faults: kernel.perf_event_paranoid=3 forbids counting without privileges "
		       "(set it to 2, or grant CAP_PERFMON)");
}

START_TEST(a_missing_pmu_is_told_from_a_missing_event)
{
	kernel.paranoia = 2;
	kernel.missing = 1 << PERF_COUNT_HW_BUS_CYCLES;
	assert_refused("bus-cycles", SOME_PID, ENOENT,
		       "bus-cycles: this CPU's PMU does not count it (choose from `perf list hw`)");
	kernel.missing = UINT64_MAX;
	assert_refused("bus-cycles", SOME_PID, ENOENT,
		       "bus-cycles: this machine has no PMU, as in many VMs "
		       "(enable a virtual PMU, or use task-clock)");
}

START_TEST(an_event_that_opens_on_no_cpu_is_refused)
{
	kernel.refusal = ENODEV;
	assert_refused("cgroup-switches", 0, ENODEV,
		       "cgroup-switches: this kernel does not have it (use a newer kernel)");
}

START_TEST(running_out_of_descriptors_is_undone_and_says_how_many_are_needed)
{
	struct counter_options options = { .event = "cycles", .cpu_count = CPUS };
	AUTO_FREE char *message = NULL;

	kernel.cpu_errors[2] = EMFILE;
	ck_assert_int_eq(counter_open(&options, &source, &message), -EMFILE);
	ck_assert_ptr_eq(strstr(message, "cycles: needs 4 file descriptors"), message);
	ck_assert_uint_eq(kernel.fd_count, 2);
	ck_assert_ptr_null(source);
}

START_TEST(a_process_that_is_gone_or_not_ours_is_named)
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

START_TEST(an_unknown_event_gets_the_nearest_name)
{
	assert_refused("page-fualts", 0, EINVAL,
		       "page-fualts: no such event (the nearest is page-faults)");
}

Suite *counter_suite(void)
{
	Suite *suite = suite_create("counter");
	TCase *tests = tcase_create("perf");

	tcase_add_checked_fixture(tests, setup, teardown);
	tcase_set_timeout(tests, 60);
	tcase_add_test(tests, every_listed_name_is_found_and_an_alias_is_the_same_event);
	tcase_add_test(tests, the_whole_machine_is_counted_on_each_cpu);
	tcase_add_test(tests, offline_and_impossible_cpus_are_skipped);
	tcase_add_test(tests, a_process_is_followed_into_its_children_from_its_exec);
	tcase_add_test(tests, the_threads_that_a_process_already_has_are_counted);
	tcase_add_test(tests, multiplexing_shows_in_the_times_of_the_machine);
	tcase_add_loop_test(tests, only_multiplexing_shows_in_the_times_of_a_process, 0,
			    ARRAY_LENGTH(process_times));
	tcase_add_test(tests, an_event_that_cannot_be_read_is_an_error_and_not_zero);
	tcase_add_test(tests, without_privileges_only_user_space_is_counted);
	tcase_add_test(tests, a_clock_is_whole_even_without_privileges);
	tcase_add_test(tests, a_refusal_for_paranoia_gives_its_level_and_the_one_needed);
	tcase_add_test(tests, a_missing_pmu_is_told_from_a_missing_event);
	tcase_add_test(tests, an_event_that_opens_on_no_cpu_is_refused);
	tcase_add_test(tests, running_out_of_descriptors_is_undone_and_says_how_many_are_needed);
	tcase_add_test(tests, a_process_that_is_gone_or_not_ours_is_named);
	tcase_add_test(tests, an_unknown_event_gets_the_nearest_name);
	suite_add_tcase(suite, tests);
	return suite;
}
