#include <string.h>

#include "tests/unit/filter-reference.h"

#define FILTERS 20000
#define EVENTS_PER_FILTER 24

/* The paths that a filter can take, each of which has to be seen giving both results. */
enum path {
	PATH_CONSTANT,
	PATH_RANGE,
	PATH_MASKED,
	PATH_MERGED,
	PATH_STRING,
	PATH_PREFIX,
	PATH_GENERAL,
	PATH_SEVERAL,
	PATH_COUNT
};

static enum path path_of(const struct prepared *prepared, const char *text)
{
	const struct filter_test *test = prepared->bound->tests;

	if (prepared->binding.always_false || prepared->binding.always_true)
		return PATH_CONSTANT;
	if (prepared->bound->test_count > 1)
		return PATH_SEVERAL;
	if (test->head & FILTER_TEST_GENERAL)
		return PATH_GENERAL;
	if (test->head & FILTER_TEST_STRING)
		return test->head & FILTER_TEST_PREFIX ? PATH_PREFIX : PATH_STRING;
	if (test->range.mask != UINT64_MAX)
		return PATH_MASKED;
	return strstr(text, "&&") ? PATH_MERGED : PATH_RANGE;
}

START_TEST(random_filters_agree_with_the_reference)
{
	unsigned int seen[PATH_COUNT][2] = { 0 };
	uint64_t seed = 4;

	for (int round = 0; round < FILTERS; round++) {
		AUTO(tree) tree = tree_generate(&seed);
		AUTO_FREE char *text = tree_text(tree);
		AUTO(prepared) prepared = prepare(text, round % 2 ? 32 : 64);
		enum path path = path_of(prepared, text);

		for (int i = 0; i < EVENTS_PER_FILTER; i++) {
			struct event event = event_generate(&seed);
			bool expected = tree_passes(tree, &event);

			if (passes(prepared, &event) != expected)
				ck_abort_msg("filter %d should give %d for its event %d: %s", round,
					     expected, i, text);
			seen[path][expected]++;
		}
	}
	for (enum path path = 0; path < PATH_COUNT; path++)
		ck_assert_msg(seen[path][false] > 1000 && seen[path][true] > 1000,
			      "path %d was false %u times and true %u", path, seen[path][false],
			      seen[path][true]);
}
END_TEST

void add_property_tests(TCase *tests)
{
	tcase_add_test(tests, random_filters_agree_with_the_reference);
}
