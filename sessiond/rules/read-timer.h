/*
 * The read timer reads each channel when that has asked for it (channel_read_within()), which is
 * how series come to be stale or to expire while no client looks. It runs only while some channel
 * has asked, so an idle daemon sleeps.
 */
#pragma once

#include "sessiond/rules/rules.h"

struct read_timer {
	struct rules *rules;
	uv_timer_t timer;
	uint64_t due; /* on the monotonic clock, in milliseconds; UINT64_MAX while it is stopped */
};

void read_timer_init(struct read_timer *timer, uv_loop_t *loop, struct rules *rules);

/* Has it look at the channels no later than @at. */
void read_timer_advance(struct read_timer *timer, uint64_t at);
