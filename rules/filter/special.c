#include "rules/filter/special.h"

#include <string.h>

#include "rules/filter/machine.h"

static void invert(struct filter_range *range)
{
	range->low += range->span + 1;
	range->span = UINT64_MAX - 1 - range->span;
}

enum filter_verdict filter_special_compare(struct filter_test *test, unsigned int orders,
					   int64_t constant)
{
	/* ==, <= and >= are never empty, which a range cannot be. The rest are their opposites. */
	bool opposite = !(orders & ORDER_EQUAL);
	unsigned int inclusive = opposite ? ~orders : orders;
	uint64_t low = inclusive & ORDER_LESS ? INT64_MIN : constant;
	uint64_t high = inclusive & ORDER_GREATER ? INT64_MAX : constant;

	test->head |= FILTER_TEST_RANGE;
	test->range.low = low;
	test->range.span = high - low;
	if (test->range.span == UINT64_MAX)
		return opposite ? VERDICT_FALSE : VERDICT_TRUE;
	if (opposite)
		invert(&test->range);
	return VERDICT_UNCERTAIN;
}

bool filter_special_match(struct filter_test *test, const char *pattern)
{
	char literal[FILTER_LITERAL_SIZE] = { 0 };
	size_t length = 0;

	for (; *pattern && *pattern != '*'; pattern++) {
		if (length == sizeof(literal) - 1)
			return false;
		if (*pattern == '\\' && (pattern[1] == '*' || pattern[1] == '\\'))
			pattern++;
		literal[length++] = *pattern;
	}
	if (pattern[strspn(pattern, "*")])
		return false;
	test->head |= FILTER_TEST_STRING | (*pattern ? FILTER_TEST_PREFIX : 0);
	memcpy(test->literal, literal, sizeof(literal));
	return true;
}

void filter_special_negate(struct filter_test *test)
{
	if (test->head & FILTER_TEST_RANGE)
		invert(&test->range);
	else
		test->head ^= FILTER_TEST_NEGATED;
}

bool filter_special_merge(struct filter_test *test, const struct filter_test *other)
{
	struct filter_range *range = &test->range;

	if (!(test->head & FILTER_TEST_RANGE) || test->head != other->head ||
	    range->mask != other->range.mask)
		return false;

	/* Counted from its own start, this range is 0..span, and only the other one can wrap. */
	uint64_t first = other->range.low - range->low;
	uint64_t last = first + other->range.span;

	if (first > last) {
		if (first <= range->span)
			return false; /* it overlaps both ends */
		first = 0;
	}
	if (first > range->span) {
		*test = (struct filter_test){ 0 };
		return true;
	}
	range->low += first;
	range->span = (last < range->span ? last : range->span) - first;
	return true;
}
