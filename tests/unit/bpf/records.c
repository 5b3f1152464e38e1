/*
 * A tracer's records, statistics and rotation in the real kernel. The events are this process's own
 * calls of pwrite64() on no file, whose "count" is unsigned and whose "pos" is signed.
 */
#include <check.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>

#include "consumerd/tracer/update.h"
#include "proto/fine-buckets.h"
#include "proto/known-series.h"
#include "rules/rule-type.h"
#include "tests/patience.h"
#include "tests/unit/bpf/can-trace.h"

#define KEYS 64
#define FIRST_FIELD_SLOT (SEGMENT_FIRST_FIXED_SLOT + KEYS)

/* More series than an area has room for. */
#define FLOOD 10000

#define BY(...)                              \
	.labels = (char *[]){ __VA_ARGS__ }, \
	.n_labels = sizeof((char *[]){ __VA_ARGS__ }) / sizeof(char *)
#define STEP(key, ...) (&(Tracer__Step){ .name = { strlen(key), (uint8_t *)(key) }, __VA_ARGS__ })
#define TRACE(...) trace((Tracer__Step *[]){ __VA_ARGS__, NULL })
#define RECLAIM(...) \
	ck_assert_int_eq(source->ops->reclaim(source, &(Consumer__Reclamation){ __VA_ARGS__ }), 0)

static struct source *source;
static struct kernel_cache cache;
static Consumer__Reading reading = CONSUMER__READING__INIT;

static void set_up(void)
{
	struct fault fault;

	ck_assert_int_eq(tracer_create(sysconf(_SC_NPROCESSORS_CONF), KEYS, &source, &fault), 0);
}

static void tear_down(void)
{
	reading_clear(&reading);
	source_destroy(source);
}

static void complete(Tracer__Step *step)
{
	Tracer__Step blank = TRACER__STEP__INIT;

	step->base = blank.base;
	step->amount_field = step->amount_field ?: blank.amount_field;
	step->amount = step->amount ?: 1;
	step->trigger = 1;
	step->is_scoped = true;
}

static void trace(Tracer__Step **steps)
{
	Tracer__Query query = TRACER__QUERY__INIT;
	Tracer__Scope scope = TRACER__SCOPE__INIT;
	Tracer__Event event = TRACER__EVENT__INIT;
	Tracer__Binding binding = TRACER__BINDING__INIT;
	Tracer__Plan plan = TRACER__PLAN__INIT;
	struct outcome outcome = { 0 };

	query.type = RULE_KERNEL_SYSCALL_ENTRY;
	query.name = event.name = "pwrite64";
	event.type = KERNEL_EVENT_SYSCALL_ENTRY;
	event.provider = "syscall";
	scope.trigger = 1;
	scope.pid = getpid();
	scope.named_at = INT64_MAX;
	binding.event = &event;
	for (binding.steps = steps; steps[binding.n_steps]; binding.n_steps++)
		complete(steps[binding.n_steps]);
	plan.source = 1;
	plan.has_two_areas = true;
	plan.queries = (Tracer__Query *[]){ &query };
	plan.scopes = (Tracer__Scope *[]){ &scope };
	plan.bindings = (Tracer__Binding *[]){ &binding };
	plan.n_queries = plan.n_scopes = plan.n_bindings = 1;
	ck_assert_int_eq(tracer_update(tracer_of(source), &plan, &cache, &outcome), 0);
	if (outcome.failures.count)
		ck_abort_msg("%s", outcome.failures.items[0]->message);
	outcome_release(&outcome);
}

static void call(uint64_t count, int64_t pos)
{
	syscall(SYS_pwrite64, -1, NULL, count, pos);
}

static void take_reading(bool drains_extremes)
{
	struct read_options options = { .drains_extremes = drains_extremes };

	reading_clear(&reading);
	ck_assert_int_eq(source->ops->read(source, &options, &reading), 0);
	for (size_t i = 1; i < reading.n_slots; i++)
		if (reading.slots[i - 1] > reading.slots[i] ||
		    (reading.slots[i - 1] == reading.slots[i] &&
		     reading.cpus[i - 1] >= reading.cpus[i]))
			ck_abort_msg("cell %zu is out of order", i);
}

/* As when the consumer is killed: its successor has nothing but the descriptors and the state. */
static void replace_consumer(void)
{
	struct fd_bundle bundle = { 0 };

	ck_assert_int_eq(source->ops->describe(source, &bundle), 0);
	for (size_t i = 0; i < bundle.fd_count; i++)
		bundle.fds[i] = dup(bundle.fds[i]);
	source_destroy(source);
	ck_assert_int_eq(tracer_adopt(&bundle, &source), 0);
	fd_bundle_close(&bundle);
}

#define ALL_CPUS 0

static struct wide in_slot(uint32_t slot, uint32_t detail)
{
	struct wide total = { 0 };
	size_t low = 0;

	for (size_t step = 1 << 24; step; step /= 2)
		if (low + step <= reading.n_slots && reading.slots[low + step - 1] < slot)
			low += step;
	for (size_t i = low; i < reading.n_slots && reading.slots[i] == slot; i++) {
		struct wide cell = { .value = reading.values[i] };

		if (detail == ALL_CPUS ? cell_is_detail(reading.cpus[i])
				       : reading.cpus[i] != detail)
			continue;
		for (size_t j = 0; j < reading.n_wrapped; j++)
			if (reading.wrapped[j] == i)
				cell.wraps = reading.wraps[j];
		total = cell_merge(detail, total, cell);
	}
	return total;
}

static bool is_spelled(const Consumer__FieldKey *key, const char *text)
{
	return key->text.len == strlen(text) && memcmp(key->text.data, text, key->text.len) == 0;
}

/* Over the records of a series. @offset is 1 for their sums. */
static struct wide in_series(const char *text, uint32_t offset, uint32_t detail)
{
	struct wide total = { 0 };

	for (size_t i = 0; i < reading.n_keys; i++)
		if (is_spelled(reading.keys[i], text))
			total = cell_merge(detail, total,
					   in_slot(reading.keys[i]->slot + offset, detail));
	return total;
}

static int64_t events(const char *text)
{
	return in_series(text, 0, ALL_CPUS).value;
}

/* NaN if it has none. */
static long double number(const char *text, uint32_t detail)
{
	struct wide cell = in_series(text, 0, detail);

	return wide_is_zero(cell) ? NAN : cell_number(cell);
}

static int64_t all_drops(void)
{
	int64_t total = 0;

	for (uint32_t slot = 0; slot < DROP_REASON_COUNT; slot++)
		total += in_slot(slot, ALL_CPUS).value;
	return total;
}

static uint32_t fine_cell(uint64_t bits, bool is_signed)
{
	if (!bits)
		return CELL_FINE_ZERO;
	return is_signed && (int64_t)bits < 0 ? CELL_FINE_NEGATIVE - fine_bucket_of_integer(-bits)
					      : CELL_FINE_POSITIVE + fine_bucket_of_integer(bits);
}

static uint32_t expected_fine[2][CELL_FINE_END];

static void sample_both_signs(uint64_t magnitude)
{
	for (int i = 0; i < 2; i++, magnitude = -magnitude) {
		call(magnitude, (int64_t)magnitude);
		expected_fine[0][fine_cell(magnitude, false)]++;
		expected_fine[1][fine_cell(magnitude, true)]++;
	}
}

START_TEST(samples_on_both_sides_of_every_bound_are_in_their_fine_buckets)
{
	static const char *const names[] = { "unsigned", "signed" };

	TRACE(STEP("unsigned", .histogram = true, .amount_field = "count"),
	      STEP("signed", .histogram = true, .amount_field = "pos"));
	for (int shift = 0; shift < 64; shift++)
		for (int column = 0; column < FINE_BUCKETS_PER_OCTAVE; column++)
			for (int step = -1; step <= 2; step++)
				sample_both_signs((fine_column_ends[column] >> shift) + step);
	take_reading(false);
	for (int is_signed = 0; is_signed < 2; is_signed++) {
		for (uint32_t cell = CELL_FIRST_DETAIL; cell < CELL_FINE_END; cell++)
			if (expected_fine[is_signed][cell])
				ck_assert_int_eq(in_series(names[is_signed], 0, cell).value,
						 expected_fine[is_signed][cell]);
		ck_assert_int_eq(events(names[is_signed]), 64L * FINE_BUCKETS_PER_OCTAVE * 8);
	}
	for (size_t i = 0; i < reading.n_keys; i++) {
		const Consumer__FieldKey *key = reading.keys[i];

		ck_assert(!key->is_overflow);
		ck_assert(cell_number(in_slot(key->slot, CELL_MINIMUM)) >= key->lowest);
		ck_assert(cell_number(in_slot(key->slot, CELL_MAXIMUM)) <= key->highest ||
			  key->highest == INT64_MAX);
	}
	ck_assert(number("signed", CELL_MINIMUM) == INT64_MIN);
	ck_assert(number("signed", CELL_MAXIMUM) == INT64_MAX);
	ck_assert(number("unsigned", CELL_MINIMUM) == 0);
	ck_assert(number("unsigned", CELL_MAXIMUM) == UINT64_MAX);
	ck_assert_int_eq(all_drops(), 0);
}

START_TEST(bounds_need_not_be_integers)
{
	static const struct {
		double above, up_to;
		int64_t lowest, highest, count;
	} expected[] = { { -INFINITY, -1.5, INT64_MIN, -2, 2 },
			 { -1.5, 0.25, -1, 0, 2 },
			 { 0.75, 2, 1, 2, 2 },
			 { 2, INFINITY, 3, INT64_MAX, 1 } };

	TRACE(STEP("h", .histogram = true, .amount_field = "pos",
		   .real_buckets = (double[]){ -1.5, 0.25, 0.75, 2 }, .n_real_buckets = 4));
	for (int sample = -3; sample <= 3; sample++)
		call(0, sample);
	take_reading(false);
	ck_assert_int_eq(reading.n_keys, ARRAY_LENGTH(expected));
	for (size_t i = 0; i < reading.n_keys; i++) {
		const Consumer__FieldKey *key = reading.keys[i];

		ck_assert(key->has_real_bounds && key->above == expected[i].above &&
			  key->up_to == expected[i].up_to);
		ck_assert(key->lowest == expected[i].lowest && key->highest == expected[i].highest);
		ck_assert_int_eq(in_slot(key->slot, ALL_CPUS).value, expected[i].count);
	}
	ck_assert(number("h", CELL_MINIMUM) == -3 && number("h", CELL_MAXIMUM) == 3);
	ck_assert_int_eq(in_series("h", 0, CELL_FINE_ZERO).value, 0);
}

static void trace_statistics(void)
{
	TRACE(STEP("min", .statistic = TRACER__STATISTIC__STATISTIC_MINIMUM, .amount_field = "pos"),
	      STEP("max", .statistic = TRACER__STATISTIC__STATISTIC_MAXIMUM,
		   .amount_field = "count"),
	      STEP("last", .statistic = TRACER__STATISTIC__STATISTIC_LAST, .amount_field = "pos"),
	      STEP("h", .histogram = true, .amount_field = "pos"));
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

START_TEST(extremes_start_afresh_when_drained_and_the_last_value_stays)
{
	trace_statistics();
	call(7, -5);
	call(UINT64_MAX, -9);

	uint64_t before = now();

	call(3, 4);
	take_reading(true);
	ck_assert(number("min", CELL_MINIMUM) == -9 && number("max", CELL_MAXIMUM) == UINT64_MAX);
	ck_assert(isnan(number("min", CELL_MAXIMUM)) && isnan(number("max", CELL_MINIMUM)));

	uint64_t time = (uint64_t)in_series("last", 0, CELL_LAST).wraps >> 2;

	ck_assert(before <= time && time <= now());
	take_reading(false);
	ck_assert(isnan(number("min", CELL_MINIMUM)) && isnan(number("h", CELL_MAXIMUM)));
	ck_assert(number("last", CELL_LAST) == 4);

	/* The two numbers whose codes are 0. */
	call(0, INT64_MAX);
	take_reading(false);
	ck_assert(number("min", CELL_MINIMUM) == INT64_MAX && number("max", CELL_MAXIMUM) == 0);
	ck_assert(events("min") == 4 && events("max") == 4 && events("last") == 4);
}

START_TEST(forgotten_slots_lose_their_numbers_and_keep_their_counts)
{
	trace_statistics();
	call(1, 2);
	take_reading(false);

	uint32_t slots[] = { 0, reading.keys[0]->slot, reading.keys[2]->slot, reading.keys[3]->slot,
			     UINT32_MAX };

	replace_consumer();
	RECLAIM(.forgotten_slots = slots, .n_forgotten_slots = ARRAY_LENGTH(slots));
	take_reading(false);
	ck_assert(isnan(number("min", CELL_MINIMUM)) && isnan(number("last", CELL_LAST)) &&
		  isnan(number("h", CELL_MAXIMUM)));
	ck_assert(number("max", CELL_MAXIMUM) == 1);
	ck_assert(events("min") == 1 && events("h") == 1);
}

START_TEST(only_a_gauge_falls)
{
	TRACE(STEP("", .slot = SEGMENT_FIRST_FIXED_SLOT, .amount_field = "count"),
	      STEP("counter", BY("buf"), .amount_field = "pos"),
	      STEP("gauge", BY("buf"), .amount_field = "pos", .is_gauge = true));
	call(5, 5);
	call(UINT64_C(1) << 63, -7);
	take_reading(false);
	ck_assert_int_eq(in_slot(SEGMENT_FIRST_FIXED_SLOT, ALL_CPUS).value, 5);
	ck_assert_int_eq(in_series("counter{buf=\"0\"}", 1, ALL_CPUS).value, 5);
	ck_assert_int_eq(in_series("gauge{buf=\"0\"}", 1, ALL_CPUS).value, -2);
	ck_assert_int_eq(in_slot(DROP_NEGATIVE_AMOUNT, ALL_CPUS).value, 2);
}

#define NOISY STEP("noisy", BY("count"), .histogram = true, .amount_field = "pos")

static void flood(uint64_t first)
{
	for (uint64_t i = 0; i < FLOOD; i++)
		call(first + i, 3);
}

static int64_t events_by_count(const char *name, int count)
{
	char text[64];

	snprintf(text, sizeof(text), "%s{count=\"%d\"}", name, count);
	return events(text);
}

START_TEST(a_full_area_overflows_and_keeps_room_for_buckets_and_for_a_newcomer)
{
	TRACE(NOISY);
	take_reading(false);
	ck_assert(reading.can_rotate && !reading.is_short);
	flood(0);
	take_reading(false);
	ck_assert(reading.is_short);
	ck_assert_int_gt(events("noisy"), 0);
	ck_assert_int_eq(events("noisy") + reading.n_keys - 1, FLOOD);
	ck_assert(reading.keys[reading.n_keys - 1]->is_overflow);
	ck_assert_int_eq(in_series("noisy", 1, ALL_CPUS).value, 3 * events("noisy"));

	call(100, 1000000);
	take_reading(false);
	ck_assert_int_eq(events_by_count("noisy", 100), 2);

	/* Further buckets, until those too have no room. */
	for (int i = 0; i < FLOOD; i++)
		call(100 + i / 50, INT64_C(8) << i % 50);
	TRACE(NOISY, STEP("later", BY("count")));
	for (int i = 0; i < FIRST_SERIES_PER_SCHEMA + 5; i++)
		call(i, 100);
	take_reading(false);
	for (int i = 0; i < FIRST_SERIES_PER_SCHEMA; i++)
		ck_assert(events_by_count("later", i) == 1 && events_by_count("noisy", i) == 2);
	ck_assert_int_eq(events("later"), 5);
	ck_assert_int_eq(all_drops(), 0);
}

static void rotate(void)
{
	take_reading(false);
	RECLAIM(.epoch = reading.epoch + 1);
	RECLAIM(.first_epoch = reading.epoch + 1);
}

START_TEST(the_series_that_the_channel_has_keep_their_room_through_idle_epochs)
{
	uint8_t filter[4 * KEYS + 64] = { 0 };
	char text[64];

	TRACE(NOISY);
	for (int i = 0; i < 2 * KEYS; i++)
		call(i, 3);
	for (int i = 0; i < KEYS; i++)
		known_series_add(filter, sizeof(filter),
				 known_series_digest(text, snprintf(text, sizeof(text),
								    "noisy{count=\"%d\"}", i)));
	RECLAIM(.known_series = { sizeof(filter), filter });
	rotate();
	replace_consumer();
	rotate();
	take_reading(false);
	ck_assert_int_eq(reading.n_keys, 0);
	flood(1000);
	for (int i = 0; i < 2 * KEYS; i++)
		call(i, 77);
	take_reading(false);
	for (int i = 0; i < 2 * KEYS; i++)
		ck_assert_int_eq(events_by_count("noisy", i), i < KEYS);
}

START_TEST(an_epoch_opens_only_in_a_wiped_area_and_orders_can_come_twice)
{
	TRACE(STEP("k", BY("count")));
	call(1, 0);
	RECLAIM(.epoch = 2, .first_epoch = 1);
	for (int i = 0; i < 2; i++)
		RECLAIM(.epoch = 1);
	RECLAIM(.epoch = 2);
	call(1, 0);
	take_reading(false);
	ck_assert(reading.epoch == 1 && reading.has_closed_area && reading.closed_is_quiet);
	ck_assert(reading.n_keys == 2 && reading.keys[0]->slot == FIRST_FIELD_SLOT &&
		  reading.keys[1]->slot == FIRST_FIELD_SLOT + 2);
	for (int i = 0; i < 2; i++)
		RECLAIM(.first_epoch = 1, .epoch = 2);
	take_reading(false);
	ck_assert(reading.epoch == 2 && reading.n_keys == 1 &&
		  reading.keys[0]->slot == FIRST_FIELD_SLOT + 2);
}

START_TEST(keys_that_turn_out_too_long_stay_drops_once_they_are_wiped)
{
	char name[LIMIT_KEY_LENGTH - sizeof("{count=\"\"}")] = { 0 };

	memset(name, 'n', sizeof(name) - 1);
	TRACE(STEP(name, BY("count")));
	for (int epoch = 0; epoch < 3; epoch++) {
		call(UINT64_MAX, 0);
		rotate();
		replace_consumer();
		take_reading(false);
		ck_assert_int_eq(in_slot(DROP_KEY_TOO_LONG, ALL_CPUS).value, epoch + 1);
	}
}

#define THREADS 4
#define ROTATIONS STRESS_ROUNDS(150, 15)
#define STEADY_SERIES 32

struct tally {
	int64_t events, sum, steady[STEADY_SERIES];
};

static atomic_bool must_stop;

/* A sample's remainder says whose it is, so one that lands in another series shows. */
static void *make_calls(void *context)
{
	static atomic_uint next_cpu;
	struct tally *made = context;
	uint64_t random = (uintptr_t)context;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(next_cpu++ % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
	(void)sched_setaffinity(0, sizeof(cpus), &cpus);
	while (!must_stop) {
		random = random * 6364136223846793005 + 1;

		uint64_t label = (random >> 33) % (random >> 62 ? STEADY_SERIES : 100000);
		int64_t sample = (int64_t)(label + (random >> 20 & 3) * 100000);

		call(label, sample);
		made->events++;
		made->sum += sample;
		if (label < STEADY_SERIES)
			made->steady[label]++;
	}
	return NULL;
}

struct findings {
	struct tally histogram, wide;
	int64_t fine, maxima, overflowed;
};

static void add_key(struct findings *found, const Consumer__FieldKey *key)
{
	struct tally *tally = key->kind == RECORD_BUCKET ? &found->histogram : &found->wide;
	int64_t count = in_slot(key->slot, ALL_CPUS).value;
	int64_t label = key->is_overflow ? -1 : strtoll((const char *)key->labels.data, NULL, 10);

	if (key->kind == RECORD_STATISTIC) {
		found->maxima += count;
		if (label >= 0 && in_slot(key->slot, CELL_MAXIMUM).value % 100000 != label)
			ck_abort_msg("series %" PRId64 " has another's sample", label);
		return;
	}
	tally->events += count;
	tally->sum += in_slot(key->slot + 1, ALL_CPUS).value;
	found->overflowed += key->is_overflow ? count : 0;
	if (label >= 0 && label < STEADY_SERIES)
		tally->steady[label] += count;
}

static void add_area(struct findings *found, uint64_t epoch)
{
	for (size_t i = 0; i < reading.n_keys; i++)
		if (source_slot_area(reading.keys[i]->slot, FIRST_FIELD_SLOT) == (epoch & 1))
			add_key(found, reading.keys[i]);
	for (size_t i = 0; i < reading.n_slots; i++)
		if (cell_is_detail(reading.cpus[i]) && reading.cpus[i] < CELL_FINE_END &&
		    source_slot_area(reading.slots[i], FIRST_FIELD_SLOT) == (epoch & 1))
			found->fine += reading.values[i];
}

/* Has the steady series be the channel's. */
static void make_known(void)
{
	uint8_t filter[4 * KEYS + 64] = { 0 };

	take_reading(false);
	for (size_t i = 0; i < reading.n_keys; i++)
		known_series_add(filter, sizeof(filter),
				 known_series_digest((char *)reading.keys[i]->text.data,
						     reading.keys[i]->text.len));
	RECLAIM(.known_series = { sizeof(filter), filter });
}

START_TEST(calls_on_every_cpu_are_counted_exactly_through_continuous_rotation)
{
	struct tally made[THREADS + 1] = { 0 };
	struct tally *all = &made[THREADS];
	struct findings found = { 0 };
	pthread_t threads[THREADS];

	TRACE(NOISY,
	      STEP("wide", BY("count", "fd", "buf", "fd", "buf", "count"), .amount_field = "pos"),
	      STEP("max", BY("count"), .statistic = TRACER__STATISTIC__STATISTIC_MAXIMUM,
		   .amount_field = "pos"));
	for (; all->events < STEADY_SERIES; all->events++) {
		call(all->events, all->events);
		all->sum += all->events;
		all->steady[all->events]++;
	}
	make_known();
	for (int i = 0; i < THREADS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, make_calls, &made[i]), 0);
	for (uint64_t epoch = 0; epoch < ROTATIONS; epoch++) {
		RECLAIM(.first_epoch = epoch, .epoch = epoch + 1);
		if (epoch % 7 == 0)
			replace_consumer();
		take_reading(false);
		ck_assert(reading.epoch == epoch + 1 && reading.closed_is_quiet);
		add_area(&found, epoch);
	}
	must_stop = true;
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		all->events += made[i].events;
		all->sum += made[i].sum;
		for (int j = 0; j < STEADY_SERIES; j++)
			all->steady[j] += made[i].steady[j];
	}
	take_reading(false);
	add_area(&found, ROTATIONS);
	printf("%" PRId64 " calls, %" PRId64 " additions to overflow series\n", all->events,
	       found.overflowed);
	ck_assert_int_eq(all_drops(), 0);
	ck_assert_int_eq(found.histogram.events, all->events);
	ck_assert_int_eq(found.fine, all->events);
	ck_assert_int_eq(found.maxima, all->events);
	ck_assert_mem_eq(&found.histogram, all, sizeof(*all));
	ck_assert_mem_eq(&found.wide, all, sizeof(*all));
	ck_assert_int_gt(found.overflowed, 0);
}

int main(void)
{
	if (!can_trace())
		return EXIT_SKIPPED;

	Suite *suite = suite_create("bpf-records");
	TCase *tests = tcase_create("records");
	SRunner *runner = srunner_create(suite);

	tcase_set_timeout(tests, TEST_TIMEOUT_SECONDS);
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, samples_on_both_sides_of_every_bound_are_in_their_fine_buckets);
	tcase_add_test(tests, bounds_need_not_be_integers);
	tcase_add_test(tests, extremes_start_afresh_when_drained_and_the_last_value_stays);
	tcase_add_test(tests, forgotten_slots_lose_their_numbers_and_keep_their_counts);
	tcase_add_test(tests, only_a_gauge_falls);
	tcase_add_test(tests, a_full_area_overflows_and_keeps_room_for_buckets_and_for_a_newcomer);
	tcase_add_test(tests, the_series_that_the_channel_has_keep_their_room_through_idle_epochs);
	tcase_add_test(tests, an_epoch_opens_only_in_a_wiped_area_and_orders_can_come_twice);
	tcase_add_test(tests, keys_that_turn_out_too_long_stay_drops_once_they_are_wiped);
	tcase_add_test(tests, calls_on_every_cpu_are_counted_exactly_through_continuous_rotation);
	suite_add_tcase(suite, tests);
	srunner_run_all(runner, CK_ENV);

	int failed = srunner_ntests_failed(runner);

	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
