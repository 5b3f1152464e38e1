/* The beat of a verb that keeps reading. It does not drift, and skips what it has missed. */
#pragma once

#include "ctl/cli/arguments.h"

struct pace {
	double seconds;
	double next; /* on the monotonic clock */
};

/* On the monotonic clock. */
double seconds_now(void);

/* Reads --interval, which defaults to 1. */
int pace_parse(const struct arguments *arguments, struct pace *pace);

/* Sets the next beat one interval from now. */
void pace_start(struct pace *pace);

/* Rounded up; 0 once the beat is due. */
int pace_milliseconds_left(const struct pace *pace);

/* Sets the beat after the one that is due. */
void pace_advance(struct pace *pace);
