/* The registry under workers that really overlap, so that ThreadSanitizer has something to see. */
#include "consumerd/source/registry.h"

#include <stdatomic.h>

#include "tests/patience.h"
#include "tests/unit/consumer/suites.h"

#define WORKERS 2
#define VISITS 200

/* More than the table's first buckets, so that it grows meanwhile. */
#define MANY_SOURCES 3000

struct probe {
	struct source source;
	size_t visits;
};

static uv_loop_t loop;
static struct registry *registry;
static uv_work_t workers[WORKERS];

/* Relaxed, so that they order nothing themselves. */
static atomic_size_t visits_begun;
static atomic_size_t visits_counted;
static atomic_size_t newest;
static atomic_bool is_over;

#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define ADD(variable, amount) atomic_fetch_add_explicit(&(variable), amount, memory_order_relaxed)

static void destroy_probe(struct source *source)
{
	ADD(visits_counted, ((struct probe *)source)->visits);
	free(source);
}

static void add_probe(void)
{
	static const struct source_ops ops = { .destroy = destroy_probe };
	struct probe *probe = calloc(1, sizeof(*probe));

	probe->source.ops = &ops;
	if (registry_add(registry, PEEK(newest) + 1, &probe->source))
		ck_abort_msg("cannot add a source");
	ADD(newest, 1);
}

/* Slow enough for another visitor, or the reaper, to arrive in the middle. */
static void visit(struct source *source, uint64_t id, void *unused)
{
	(void)id;
	(void)unused;
	if (!source)
		return;
	struct probe *probe = (struct probe *)source;
	size_t before = probe->visits;

	ADD(visits_begun, 1);
	usleep(200);
	probe->visits = before + 1;
}

static void visit_the_newest(uv_work_t *work)
{
	(void)work;
	while (!PEEK(is_over)) {
		uint64_t id = PEEK(newest);

		registry_visit(registry, &id, 1, visit, NULL);
	}
}

static void await_visits(size_t count)
{
	for (size_t goal = PEEK(visits_begun) + count; PEEK(visits_begun) < goal;)
		usleep(50);
}

static void start_workers(void)
{
	ck_assert_int_eq(uv_loop_init(&loop), 0);
	registry = registry_new(&loop);
	ck_assert_ptr_nonnull(registry);
	add_probe();
	for (size_t i = 0; i < WORKERS; i++)
		uv_queue_work(&loop, &workers[i], visit_the_newest, NULL);
}

static void assert_no_visit_was_lost(void)
{
	atomic_store_explicit(&is_over, true, memory_order_relaxed);
	registry_clear(registry);
	uv_run(&loop, UV_RUN_DEFAULT);
	registry_free(registry);
	ck_assert_int_eq(uv_loop_close(&loop), 0);
	ck_assert_uint_eq(visits_counted, visits_begun);
}

START_TEST(workers_take_turns_at_a_source)
{
	await_visits(VISITS);
	assert_no_visit_was_lost();
}

START_TEST(a_removed_source_lasts_until_its_visitor_has_left)
{
	for (int i = 0; i < VISITS; i++) {
		await_visits(1);
		registry_remove(registry, PEEK(newest));
		uv_run(&loop, UV_RUN_NOWAIT);
		add_probe();
	}
	assert_no_visit_was_lost();
}

START_TEST(the_table_grows_under_its_visitors)
{
	for (int i = 0; i < MANY_SOURCES; i++) {
		add_probe();
		if (i % 100 == 0)
			await_visits(1);
	}
	assert_no_visit_was_lost();
}

Suite *registry_suite(void)
{
	Suite *suite = suite_create("registry");
	TCase *tests = tcase_create("workers");

	tcase_add_checked_fixture(tests, start_workers, NULL);
	tcase_set_timeout(tests, TEST_TIMEOUT_SECONDS);
	tcase_add_test(tests, workers_take_turns_at_a_source);
	tcase_add_test(tests, a_removed_source_lasts_until_its_visitor_has_left);
	tcase_add_test(tests, the_table_grows_under_its_visitors);
	suite_add_tcase(suite, tests);
	return suite;
}
