/* Builds and combines the tests that need no stack machine: ranges and short strings. */
#pragma once

#include "proto/filter-bound.h"

/* What became of a test. Only an uncertain one is fit to be run. */
enum filter_verdict {
	VERDICT_UNCERTAIN,
	VERDICT_FALSE,
	VERDICT_TRUE,
};

/* Makes a range test pass the values that stand to @constant in one of the @orders. */
enum filter_verdict filter_special_compare(struct filter_test *test, unsigned int orders,
					   int64_t constant);

/* Makes a string test match @pattern, if that is a short literal with at most stars after it. */
bool filter_special_match(struct filter_test *test, const char *pattern);

/* For an uncertain test, which stays so. */
void filter_special_negate(struct filter_test *test);

/* Makes @test stand for both itself and @other, if one test can. It may then fail every event. */
bool filter_special_merge(struct filter_test *test, const struct filter_test *other);
