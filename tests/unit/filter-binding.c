/* What binding makes of a filter, and what it reports. */
#include <string.h>

#include "tests/unit/filter-fixture.h"

/* @expected has a letter for each test: range, string or general. */
static void expect_tests(const char *text, const char *expected)
{
	AUTO(prepared) prepared = prepare(text, 64);
	char kinds[16] = "";

	ck_assert(!prepared->binding.always_false);
	ck_assert(prepared->binding.always_true == !*expected);
	ck_assert_uint_lt(prepared->bound->test_count, sizeof(kinds));
	for (size_t i = 0; i < prepared->bound->test_count; i++) {
		uint32_t head = prepared->bound->tests[i].head;

		kinds[i] = "grs"[!!(head & FILTER_TEST_RANGE) + 2 * !!(head & FILTER_TEST_STRING)];
	}
	ck_assert_msg(strcmp(kinds, expected) == 0, "%s has the tests '%s'", text, kinds);
}

START_TEST(an_integer_field_against_a_constant_is_a_range)
{
	static const char *const texts[] = {
		"i == 1",     "i != 1",        "i < 1",           "i <= 1",
		"i > 1",      "i >= -1",       "1 < u",           "i",
		"!i",         "!(i < 1)",      "i & 3 == 3",      "3 & i != 0",
		"i & 1 << 4", "i & 6 & 3 > 1", "i == 1 << 4 | 1", "$ctx.vtid == 1",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		expect_tests(texts[i], "r");
}
END_TEST

START_TEST(ranges_on_one_field_merge_when_one_range_can_say_it)
{
	expect_tests("i >= 200 && i < 300", "r");
	expect_tests("i > 0 && (j > 0 && i < 9) && i != 8", "rr");
	expect_tests("i != 1 && i != 2", "r");
	expect_tests("i != 1 && i != 3", "rr");
	expect_tests("i > 0 && i & 1 < 9", "rr");
	expect_tests("j > 0 && $ctx.vpid < 9", "rr");
}
END_TEST

START_TEST(a_short_literal_or_prefix_is_a_string_test)
{
	expect_tests("s == \"\"", "s");
	expect_tests("s != \"a\\*b\"", "s");
	expect_tests("\"ab*\" == $ctx.procname", "s");
	expect_tests("s == \"12345678901234567890123*\"", "s");
	expect_tests("s == \"123456789012345678901234\"", "g");
	expect_tests("s == \"a*b\"", "g");
}
END_TEST

START_TEST(cheap_tests_run_first)
{
	expect_tests("(i || j) && s == \"a\" && d > 1 && i < 9", "rsgg");
}
END_TEST

START_TEST(what_is_always_true_needs_no_test)
{
	expect_tests("1", "");
	expect_tests("1 || i", "");
	expect_tests("i <= 0x7fffffffffffffff && 2.5 > 1", "");
}
END_TEST

START_TEST(what_is_always_false_says_so_and_needs_nothing)
{
	static const char *const texts[] = {
		"0",       "nosuch > 0",     "i && $ctx.vpid && nosuch", "nosuch || i", "s == 1",
		"i << 64", "i > 5 && i < 5", "i > 0x7fffffffffffffff",   "0 || 0 && i",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
		AUTO(prepared) prepared = prepare(texts[i], 64);

		ck_assert_msg(prepared->binding.always_false, "%s", texts[i]);
		ck_assert(!prepared->binding.always_true && !prepared->binding.needs_fields);
		ck_assert(!filter_bound_matches(prepared->bound, NULL, NULL));
	}
}
END_TEST

static void expect_needs(const char *text, bool fields, uint32_t context_mask)
{
	AUTO(prepared) prepared = prepare(text, 64);

	ck_assert_msg(prepared->binding.needs_fields == fields &&
			      prepared->bound->context_mask == context_mask,
		      "%s", text);
}

START_TEST(a_binding_asks_only_for_what_it_reads)
{
	expect_needs("i", true, 0);
	expect_needs("$ctx.vtid || nosuch", false, 1 << CONTEXT_VTID);
	expect_needs("s == $ctx.procname && $ctx.cpu_id", true,
		     1 << CONTEXT_PROCNAME | 1 << CONTEXT_CPU_ID);
	expect_needs("1 || i == $ctx.vpid", false, 0);
}
END_TEST

static void expect_report(const char *text, const char *unknown, const char *mistyped,
			  const char *needed)
{
	AUTO(prepared) prepared = prepare(text, 64);

	ck_assert_pstr_eq(prepared->binding.unknown_field, unknown);
	ck_assert_pstr_eq(prepared->binding.mistyped_field, mistyped);
	ck_assert_pstr_eq(prepared->binding.needed_type, needed);
}

START_TEST(the_first_unknown_field_is_reported)
{
	expect_report("i > 0 && s == \"a\"", NULL, NULL, NULL);
	expect_report("i || first == s || second", "first", NULL, NULL);
	expect_report("$ctx.pid == 1", "$ctx.pid", NULL, NULL);
}
END_TEST

START_TEST(the_first_mistyped_field_is_reported_with_what_was_needed)
{
	expect_report("i == \"5\"", NULL, "i", "a string");
	expect_report("s == 5", NULL, "s", "a number");
	expect_report("5 == s", NULL, "s", "a number");
	expect_report("s == i", NULL, "i", "a string");
	expect_report("s < t", NULL, "s", "a number");
	expect_report("-d & 1", NULL, "d", "an integer");
	expect_report("s || ~d", NULL, "s", "a number");
	expect_report("nosuch && t", "nosuch", "t", "a number");
}
END_TEST

START_TEST(a_lone_test_works_when_it_is_copied_out)
{
	AUTO(prepared) range = prepare("j < 0 && j > -9", 64);
	AUTO(prepared) string = prepare("s == \"ev*\"", 64);
	struct filter_test range_copy = *filter_bound_only_range(range->bound);
	struct filter_test string_copy = *filter_bound_only_string(string->bound);
	struct event other = sample_event;

	other.fields[FIELD_J].as_signed = -9;
	other.fields[FIELD_S].as_string = "e";
	ck_assert(filter_range_matches(&range_copy, sample_event.fields));
	ck_assert(filter_string_matches(&string_copy, sample_event.fields));
	ck_assert(!filter_range_matches(&range_copy, other.fields));
	ck_assert(!filter_string_matches(&string_copy, other.fields));
	ck_assert(!filter_bound_only_string(range->bound) &&
		  !filter_bound_only_range(string->bound));
}
END_TEST

START_TEST(no_other_filter_passes_for_a_lone_test)
{
	static const char *const texts[] = {
		"0", "1", "i && j", "i || j", "$ctx.vpid == 1", "$ctx.procname == \"a\""
	};

	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
		AUTO(prepared) prepared = prepare(texts[i], 64);

		ck_assert(!filter_bound_only_range(prepared->bound));
		ck_assert(!filter_bound_only_string(prepared->bound));
	}
}
END_TEST

void add_binding_tests(TCase *tests)
{
	tcase_add_test(tests, an_integer_field_against_a_constant_is_a_range);
	tcase_add_test(tests, ranges_on_one_field_merge_when_one_range_can_say_it);
	tcase_add_test(tests, a_short_literal_or_prefix_is_a_string_test);
	tcase_add_test(tests, cheap_tests_run_first);
	tcase_add_test(tests, what_is_always_true_needs_no_test);
	tcase_add_test(tests, what_is_always_false_says_so_and_needs_nothing);
	tcase_add_test(tests, a_binding_asks_only_for_what_it_reads);
	tcase_add_test(tests, the_first_unknown_field_is_reported);
	tcase_add_test(tests, the_first_mistyped_field_is_reported_with_what_was_needed);
	tcase_add_test(tests, a_lone_test_works_when_it_is_copied_out);
	tcase_add_test(tests, no_other_filter_passes_for_a_lone_test);
}
