/* PMU contexts, on the real kernel's software events. No daemon runs. */
#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/api/fixture.h"
#include "tests/skip.h"

#define ALL TALLY_PMU_ALL_CPUS
#define NOBODY 65534

/* One burst of page faults. A test takes far fewer for any other reason, even under ASan. */
#define BURST 2000

DEFINE_AUTO(tally_pmu_features, tally_pmu_features_destroy)
DEFINE_AUTO(tally_pmu_reading, tally_pmu_reading_destroy)

static bool may(enum tally_pmu_ability ability)
{
	AUTO(tally_pmu_features)
	features = GET(struct tally_pmu_features *, tally_pmu_get_features, fixture.handle);

	return tally_pmu_features_have(features, ability);
}

__attribute__((no_sanitize("address", "thread"))) static void touch(size_t pages)
{
	size_t page = getpagesize();
	volatile char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)memory, pages * page, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < pages; i++)
		memory[i * page] = 1;
	munmap((void *)memory, pages * page);
}

static void *burst(void *nothing)
{
	touch(BURST);
	return nothing;
}

static void burst_in_a_thread(void)
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, burst, NULL));
	OK(pthread_join(thread, NULL));
}

static void burst_in_a_child(void)
{
	pid_t child = fork();

	if (!child)
		_exit(burst(NULL) != NULL);
	ck_assert_int_eq(waitpid(child, NULL, 0), child);
}

static struct tally_pmu_context *context_of(const char *events)
{
	struct tally_pmu_context *context =
		GET(struct tally_pmu_context *, tally_pmu_context_create, fixture.handle);

	OK(tally_pmu_context_add_set(context, events));
	return context;
}

static void start_on_this_thread(struct tally_pmu_context *context)
{
	OK(tally_pmu_context_attach_thread(context, 0));
	OK(tally_pmu_context_start(context));
}

static struct tally_pmu_reading *take(struct tally_pmu_context *context)
{
	return GET(struct tally_pmu_reading *, tally_pmu_context_read, context);
}

static uint64_t figure(struct tally_pmu_context *context, size_t event, int cpu,
		       enum tally_pmu_figure which)
{
	AUTO(tally_pmu_reading) reading = take(context);
	uint64_t value;

	ck_assert(tally_pmu_reading_get(reading, event, cpu, which, &value));
	return value;
}

static uint64_t bursts(struct tally_pmu_context *context, size_t event)
{
	return figure(context, event, ALL, TALLY_PMU_RAW) / BURST;
}

static int pin(void)
{
	int cpu = sched_getcpu();
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	OK(sched_setaffinity(0, sizeof(set), &set));
	return cpu;
}

static size_t descriptor_count(void)
{
	DIR *folder = opendir("/proc/self/fd");
	size_t count = 0;

	ck_assert_ptr_nonnull(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static bool is_readable(const struct tally_pmu_context *context, int milliseconds)
{
	return poll(&(struct pollfd){ tally_pmu_context_get_fd(context), POLLIN, 0 }, 1,
		    milliseconds) == 1;
}

TEST(WITH_FOLDER, a_context_numbers_the_events_of_its_sets)
{
	AUTO(tally_pmu_context) context = context_of("{faults,task-clock}:u");

	OK(tally_pmu_context_add_set(context, "cs"));
	REFUSED(tally_pmu_context_add_set(context, "{cs,fualts}"), TALLY_ERR_UNKNOWN_EVENT,
		"nearest is faults");
	REFUSED(tally_pmu_context_add_set(context, "cs,faults"), TALLY_ERR_INVALID, "a list");
	ck_assert_uint_eq(tally_pmu_context_get_event_count(context), 3);
	ck_assert_str_eq(tally_pmu_context_get_event_name(context, 1), "task-clock:u");
	ck_assert_str_eq(tally_pmu_context_get_event_name(context, 2), "cs");
	ck_assert_ptr_null(tally_pmu_context_get_event_name(context, 3));
}

TEST(WITH_FOLDER, a_context_refuses_what_its_state_does_not_allow)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_context)
	context = GET(struct tally_pmu_context *, tally_pmu_context_create, fixture.handle);

	REFUSED(tally_pmu_context_attach_thread(context, 0), TALLY_ERR_INVALID, "no events");
	OK(tally_pmu_context_add_set(context, "faults"));
	REFUSED(tally_pmu_context_start(context), TALLY_ERR_INVALID, "not attached");
	REFUSED(tally_pmu_context_detach(context), TALLY_ERR_INVALID, "not attached");
	REFUSED(tally_pmu_context_set_value(context, 1, 0), TALLY_ERR_INVALID, "range");
	REFUSED(tally_pmu_context_attach_cpus(context, (unsigned int[]){ 9999 }, 1),
		TALLY_ERR_INVALID, "no CPU 9999");
	REFUSED(tally_pmu_context_attach_cgroup(context, fixture.file), TALLY_ERR_UNCOUNTABLE,
		"cannot open the cgroup");
	REFUSED(tally_pmu_context_attach_process(context, 5000000, false), TALLY_ERR_UNCOUNTABLE,
		"no such process");
	OK(tally_pmu_context_attach_thread(context, 0));
	REFUSED(tally_pmu_context_add_set(context, "cs"), TALLY_ERR_INVALID, "detach");
	REFUSED(tally_pmu_context_set_period(context, 0, 1), TALLY_ERR_INVALID, "detach");
	REFUSED(tally_pmu_context_attach_thread(context, 0), TALLY_ERR_INVALID, "detach");
}

TEST(WITH_FOLDER, pmu_functions_take_null)
{
	uint64_t value;

	ck_assert(tally_pmu_context_create(NULL, NULL) && tally_pmu_context_add_set(NULL, "cs") &&
		  tally_pmu_context_attach_thread(NULL, 0) && tally_pmu_context_start(NULL) &&
		  tally_pmu_context_detach(NULL) && tally_pmu_context_reset(NULL) &&
		  tally_pmu_context_read(NULL, NULL) && tally_pmu_context_rearm(NULL) &&
		  tally_pmu_context_set_period(NULL, 0, 1) && tally_pmu_get_features(NULL, NULL) &&
		  tally_pmu_features_check_event(NULL, 0));
	ck_assert(!tally_pmu_reading_get(NULL, 0, ALL, TALLY_PMU_RAW, &value) &&
		  !tally_pmu_context_has_overflowed(NULL, 0) && !tally_pmu_list_span(NULL) &&
		  !tally_pmu_features_get_event_description(NULL, 0));
	ck_assert_int_eq(tally_pmu_context_get_fd(NULL), -1);
	tally_pmu_context_destroy(NULL);
	tally_pmu_reading_destroy(NULL);
	tally_pmu_features_destroy(NULL);
}

TEST(WITH_FOLDER, a_context_counts_only_between_start_and_stop)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_context) context = context_of("{task-clock,faults:u}");

	OK(tally_pmu_context_attach_thread(context, 0));
	for (uint64_t round = 1; round <= 2; round++) {
		burst(NULL);
		OK(tally_pmu_context_start(context));
		burst(NULL);
		OK(tally_pmu_context_stop(context));
		ck_assert_uint_eq(bursts(context, 1), round);
	}

	AUTO(tally_pmu_reading) reading = take(context);
	uint64_t running = figure(context, 1, ALL, TALLY_PMU_TIME_RUNNING);

	ck_assert_int_eq(tally_pmu_reading_get_quality(reading, 1), TALLY_MAP_KEY_QUALITY_EXACT);
	ck_assert(running && running == figure(context, 1, ALL, TALLY_PMU_TIME_ENABLED));
	ck_assert_uint_eq(figure(context, 1, ALL, TALLY_PMU_ESTIMATE),
			  figure(context, 1, ALL, TALLY_PMU_RAW));
}

TEST(WITH_FOLDER, a_thread_is_counted_alone_and_a_process_with_its_descendants)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_context) thread = context_of("faults");
	AUTO(tally_pmu_context) process = context_of("faults");

	start_on_this_thread(thread);
	OK(tally_pmu_context_attach_process(process, 0, false));
	OK(tally_pmu_context_start(process));
	burst(NULL);
	burst_in_a_thread();
	burst_in_a_child();
	ck_assert_uint_eq(bursts(thread, 0), 1);
	ck_assert_uint_eq(bursts(process, 0), 3);
}

TEST(WITH_FOLDER, a_process_can_be_counted_from_its_exec)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_context) context = context_of("faults");
	int gate[2];

	OK(pipe(gate));

	pid_t child = fork();

	if (!child) {
		if (read(gate[0], &(char){ 0 }, 1) == 1 && !burst(NULL))
			execlp("true", "true", NULL);
		_exit(1);
	}
	OK(tally_pmu_context_attach_process(context, child, true));
	ck_assert_int_eq(write(gate[1], "", 1), 1);
	ck_assert_int_eq(waitpid(child, NULL, 0), child);
	ck_assert(!bursts(context, 0) && figure(context, 0, ALL, TALLY_PMU_RAW));
}

TEST(WITH_FOLDER, a_context_on_one_cpu_has_values_only_there)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_CPUS));

	AUTO(tally_pmu_context) context = context_of("faults");
	unsigned int cpu = pin();

	OK(tally_pmu_context_attach_cpus(context, &cpu, 1));
	OK(tally_pmu_context_start(context));
	burst_in_a_child();
	OK(tally_pmu_context_stop(context));
	ck_assert_uint_ge(bursts(context, 0), 1);
	ck_assert_uint_eq(figure(context, 0, (int)cpu, TALLY_PMU_RAW),
			  figure(context, 0, ALL, TALLY_PMU_RAW));
}

TEST(WITH_FOLDER, a_context_on_all_cpus_is_exact_and_its_cpus_add_up)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_CPUS));

	AUTO(tally_pmu_context) context = context_of("{cpu-clock,faults}");
	uint64_t sum = 0;

	OK(tally_pmu_context_attach_cpus(context, NULL, 0));
	OK(tally_pmu_context_start(context));
	burst(NULL);
	OK(tally_pmu_context_stop(context));

	AUTO(tally_pmu_reading) reading = take(context);

	for (unsigned int cpu = 0; cpu < tally_pmu_reading_get_cpu_count(reading); cpu++)
		sum += figure(context, 1, (int)cpu, TALLY_PMU_RAW);
	ck_assert(sum >= BURST && sum == figure(context, 1, ALL, TALLY_PMU_RAW));
	ck_assert_int_eq(tally_pmu_reading_get_quality(reading, 1), TALLY_MAP_KEY_QUALITY_EXACT);
}

TEST(WITH_FOLDER, a_context_attaches_to_a_cgroup_and_to_no_other_folder)
{
	const char *root = access("/sys/fs/cgroup/cgroup.controllers", F_OK)
				   ? "/sys/fs/cgroup/unified"
				   : "/sys/fs/cgroup";

	NEEDS(may(TALLY_PMU_MAY_COUNT_CPUS) && !access(root, F_OK) &&
	      access("/sys/fs/cgroup/perf_event", F_OK));

	AUTO(tally_pmu_context) context = context_of("faults");

	REFUSED(tally_pmu_context_attach_cgroup(context, fixture.folder), TALLY_ERR_UNCOUNTABLE,
		"is not a cgroup");
	OK(tally_pmu_context_attach_cgroup(context, root));
	OK(tally_pmu_context_start(context));
	burst(NULL);
	ck_assert_uint_ge(bursts(context, 0), 1);
}

TEST(WITH_FOLDER, values_outlast_a_detachment_and_descriptors_do_not)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_context) context = context_of("faults");
	size_t before = descriptor_count();

	OK(tally_pmu_context_set_period(context, 0, 1));
	for (uint64_t round = 1; round <= 2; round++) {
		start_on_this_thread(context);
		burst(NULL);
		OK(tally_pmu_context_detach(context));
		burst(NULL);
		ck_assert_uint_eq(bursts(context, 0), round);
		ck_assert_uint_eq(descriptor_count(), before);
	}
}

TEST(WITH_FOLDER, a_value_can_be_set_or_reset_while_it_counts)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_context) context = context_of("{faults,minor-faults}");

	start_on_this_thread(context);
	burst(NULL);
	OK(tally_pmu_context_set_value(context, 1, UINT64_C(10) * BURST));
	burst(NULL);
	ck_assert(bursts(context, 0) == 2 && bursts(context, 1) == 11);
	OK(tally_pmu_context_stop(context));
	OK(tally_pmu_context_reset(context));
	ck_assert_uint_eq(figure(context, 1, ALL, TALLY_PMU_RAW), 0);
	ck_assert_uint_eq(figure(context, 0, ALL, TALLY_PMU_TIME_ENABLED), 0);
}

static void overflow_three_times(struct tally_pmu_context *context)
{
	OK(tally_pmu_context_start(context));
	touch(BURST / 4);
	for (int round = 0; round < 3; round++) {
		ck_assert(!is_readable(context, 0) &&
			  !tally_pmu_context_has_overflowed(context, 1));
		burst(NULL);
		ck_assert(is_readable(context, PATIENCE_MS));
		ck_assert(tally_pmu_context_has_overflowed(context, 1));
		ck_assert(!tally_pmu_context_has_overflowed(context, 0));
		OK(tally_pmu_context_rearm(context));
	}
	ck_assert_uint_eq(bursts(context, 1), 3);
}

TEST(WITH_FOLDER, the_descriptor_turns_readable_after_every_period)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_context) context = context_of("{task-clock,faults}");

	OK(tally_pmu_context_set_period(context, 1, BURST));
	OK(tally_pmu_context_attach_thread(context, 0));
	overflow_three_times(context);
	OK(tally_pmu_context_detach(context));
	OK(tally_pmu_context_reset(context));
	pin();
	OK(tally_pmu_context_attach_process(context, 0, false));
	overflow_three_times(context);
}

TEST(WITH_FOLDER, rearming_forgets_an_overflow_that_nobody_polled)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_context) context = context_of("faults");

	OK(tally_pmu_context_set_period(context, 0, 1));
	start_on_this_thread(context);
	burst(NULL);
	OK(tally_pmu_context_stop(context));
	OK(tally_pmu_context_rearm(context));
	ck_assert(!is_readable(context, 0) && !tally_pmu_context_has_overflowed(context, 0));
}

TEST(WITH_FOLDER, a_child_that_destroys_its_copy_leaves_the_parents_overflows)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_context) context = context_of("faults");
	int status;

	OK(tally_pmu_context_set_period(context, 0, BURST));
	start_on_this_thread(context);

	pid_t child = fork();

	if (!child) {
		status = tally_pmu_context_has_overflowed(context, 0);
		tally_pmu_context_destroy(context);
		_exit(status);
	}
	ck_assert(waitpid(child, &status, 0) == child && status == 0);
	burst(NULL);
	ck_assert(is_readable(context, PATIENCE_MS));
}

TEST(WITH_FOLDER, one_uncountable_set_leaves_the_whole_context_detached)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE) && !may(TALLY_PMU_HAS_HARDWARE));

	AUTO(tally_pmu_context) context = context_of("faults");
	size_t before = descriptor_count();

	OK(tally_pmu_context_add_set(context, "{task-clock,cycles}"));
	REFUSED(tally_pmu_context_attach_thread(context, 0), TALLY_ERR_UNCOUNTABLE,
		"cycles: this machine has no PMU");
	ck_assert_uint_eq(descriptor_count(), before);
	REFUSED(tally_pmu_context_start(context), TALLY_ERR_INVALID, "not attached");
}

static size_t index_of(const struct tally_pmu_features *features, const char *name)
{
	for (size_t i = 0; i < tally_pmu_features_get_event_count(features); i++)
		if (strcmp(tally_pmu_features_get_event_name(features, i), name) == 0)
			return i;
	ck_abort_msg("%s is not listed", name);
}

TEST(WITH_FOLDER, features_name_the_pmus_and_their_events)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE));

	AUTO(tally_pmu_features)
	features = GET(struct tally_pmu_features *, tally_pmu_get_features, fixture.handle);
	size_t faults = index_of(features, "page-faults");
	size_t software = 0;

	for (size_t i = 0; i < tally_pmu_features_get_pmu_count(features); i++)
		software += strcmp(tally_pmu_features_get_pmu_name(features, i), "software") == 0;
	ck_assert_uint_eq(software, 1);
	ck_assert_str_eq(tally_pmu_features_get_event_description(features, faults),
			 "Also called faults");
	OK(tally_pmu_features_check_event(features, faults));
	ck_assert(!tally_pmu_features_have(features, BAD_ENUM));
}

static void count_as_nobody(void)
{
	NEEDS(may(TALLY_PMU_MAY_COUNT_USER_SPACE) && !may(TALLY_PMU_MAY_COUNT_KERNEL));

	AUTO(tally_pmu_features)
	features = GET(struct tally_pmu_features *, tally_pmu_get_features, fixture.handle);
	AUTO(tally_pmu_context) context = context_of("{faults,faults:u}");

	ck_assert(!tally_pmu_features_have(features, TALLY_PMU_MAY_COUNT_CPUS));
	REFUSED(tally_pmu_features_check_event(features, index_of(features, "context-switches")),
		TALLY_ERR_UNCOUNTABLE, "perf_event_paranoid");
	REFUSED(tally_pmu_context_attach_cpus(context, NULL, 0), TALLY_ERR_UNCOUNTABLE,
		"perf_event_paranoid");
	start_on_this_thread(context);
	burst(NULL);

	AUTO(tally_pmu_reading) reading = take(context);

	ck_assert_uint_eq(bursts(context, 0), 1);
	ck_assert_int_eq(tally_pmu_reading_get_quality(reading, 0), TALLY_MAP_KEY_QUALITY_PARTIAL);
	ck_assert_int_eq(tally_pmu_reading_get_quality(reading, 1), TALLY_MAP_KEY_QUALITY_EXACT);
}

TEST(WITH_FOLDER, a_user_counts_user_space_and_is_told_what_is_out_of_reach)
{
	bool is_root = geteuid() == 0;

	if (is_root)
		OK(seteuid(NOBODY));
	count_as_nobody();
	if (is_root)
		OK(seteuid(0));
}
