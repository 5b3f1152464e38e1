/*
 * A wide number is a sum that knows how often it has left the range of int64_t, so that an overflow
 * can be marked and undone. It stands for value + wraps * 2^64.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct wide {
	int64_t value;
	int64_t wraps;
};

static inline struct wide wide_add(struct wide a, struct wide b)
{
	struct wide sum;
	uint64_t wraps = (uint64_t)a.wraps + (uint64_t)b.wraps;

	if (__builtin_add_overflow(a.value, b.value, &sum.value))
		wraps += b.value < 0 ? UINT64_MAX : 1;
	sum.wraps = (int64_t)wraps;
	return sum;
}

static inline struct wide wide_subtract(struct wide a, struct wide b)
{
	struct wide difference;
	uint64_t wraps = (uint64_t)a.wraps - (uint64_t)b.wraps;

	if (__builtin_sub_overflow(a.value, b.value, &difference.value))
		wraps += b.value < 0 ? 1 : UINT64_MAX;
	difference.wraps = (int64_t)wraps;
	return difference;
}

static inline bool wide_is_zero(struct wide number)
{
	return number.value == 0 && number.wraps == 0;
}
