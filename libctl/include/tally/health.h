/* SPDX-License-Identifier: MIT */
#ifndef TALLY_HEALTH_H
#define TALLY_HEALTH_H

#include <tally/error.h>

/** The daemon's figures at one moment. */
struct tally_health;

/** The counts cover what the caller may see. */
enum tally_health_figure {
	/** Nanoseconds since the epoch. */
	TALLY_HEALTH_START_TIME = 0,
	/** 1 while a consumer is connected, and values can therefore be read; or 0. */
	TALLY_HEALTH_CONSUMER_UP = 1,
	/** How often a consumer has been lost and replaced. */
	TALLY_HEALTH_CONSUMER_RESTARTS = 2,
	/** Attached processes. */
	TALLY_HEALTH_PROCESSES = 3,
	TALLY_HEALTH_SESSIONS = 4,
	TALLY_HEALTH_CHANNELS = 5,
	TALLY_HEALTH_TRIGGERS = 6,
	/** The shared memory that user channels have touched. */
	TALLY_HEALTH_SEGMENT_BYTES = 7
};

/** The caller destroys *@health. */
TALLY_API enum tally_error tally_get_health(struct tally *handle, struct tally_health **health);

/** Frees @health. */
TALLY_API void tally_health_destroy(struct tally_health *health);

/** Writes one figure to *@value. False if the daemon does not have it, or for NULL. */
TALLY_API bool tally_health_get(const struct tally_health *health, enum tally_health_figure figure,
				uint64_t *value);

#endif
