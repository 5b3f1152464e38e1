/* Between the API's time-outs, where -1 is none, and the deadlines of proto/frame.h. */
#pragma once

#include "proto/frame.h"

static inline int64_t deadline_from_timeout(int timeout_ms)
{
	return timeout_ms < 0 ? FRAME_NO_DEADLINE : frame_deadline_in(timeout_ms);
}

/* Rounds up, so it is 0 only once the deadline has passed. */
static inline int deadline_to_timeout(int64_t deadline)
{
	if (deadline == FRAME_NO_DEADLINE)
		return -1;
	int64_t left = deadline - frame_deadline_in(0);

	return left <= 0 ? 0 : (int)((left + 999999) / 1000000);
}
