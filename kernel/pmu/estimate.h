/* A PMU with more events than counters takes turns among them, so each counts only a part. */
#pragma once

#include <stdint.h>

/* What an event would have counted, had it run all the time that it was enabled. It saturates. */
static inline uint64_t pmu_estimate(uint64_t value, uint64_t enabled, uint64_t running)
{
	if (!running || running >= enabled)
		return value;

	long double scaled = (long double)value * enabled / running + 0.5L;

	return scaled < 0x1p64L ? (uint64_t)scaled : UINT64_MAX;
}
