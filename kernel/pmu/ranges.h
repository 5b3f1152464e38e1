/* Sets of small numbers, which sysfs writes as in "0-3,8": CPUs, and the bits of a term. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/fixed-limits.h"

struct ranges {
	uint64_t words[LIMIT_CPUS / 64];
};

static inline bool ranges_have(const struct ranges *ranges, uint32_t number)
{
	return number < LIMIT_CPUS && ranges->words[number / 64] >> number % 64 & 1;
}

static inline void ranges_add(struct ranges *ranges, uint32_t number)
{
	ranges->words[number / 64] |= UINT64_C(1) << number % 64;
}

/* False if @text is malformed, or has a number that is not below @limit, at most LIMIT_CPUS. */
bool ranges_parse(const char *text, uint32_t limit, struct ranges *ranges);

/* The highest member plus 1, or 0. */
uint32_t ranges_end(const struct ranges *ranges);
