/* The kinds of work that the benchmark compares. */
#pragma once

#include <stddef.h>

/* Events per call of a loop: long enough to time, and short enough to run undisturbed. */
#define EVENTS_PER_ROUND 100000

struct work {
	const char *title;
	void (*loop)(void);
	double target; /* as a share of one atomic add; 0 for none */

	/* Its event is bench:NAME. With no name it has no rule; otherwise these make the rule. */
	const char *name;
	const char *filter;
	const char *by;
	const char *histogram;
	unsigned int counts_one_in;
};

/* The first is the atomic add, which the others are measured against. */
extern const struct work works[];
extern const size_t work_count;

#define WORK_IDLE (&works[1])
