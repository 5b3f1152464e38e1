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
	/** Shared memory that the caller's processes have touched; for an administrator, all. */
	TALLY_HEALTH_SEGMENT_BYTES = 7,
	/** The drops of all channels as of their last reads. It falls when one is cleared. */
	TALLY_HEALTH_DROPS = 8,
	/** Resident bytes of each daemon. Only administrators get these two. */
	TALLY_HEALTH_SESSIOND_MEMORY = 9,
	TALLY_HEALTH_CONSUMER_MEMORY = 10,
	/** How often a session daemon has taken over from an earlier one since boot. */
	TALLY_HEALTH_SESSIOND_RESTARTS = 11,
	/** How often counts have been lost because neither daemon held them. */
	TALLY_HEALTH_GAPS = 12,
	/** 1 while the journals have every change; 0 while one cannot be written. */
	TALLY_HEALTH_JOURNAL_UP = 13,
	/** The size of both journals. Only administrators get it. */
	TALLY_HEALTH_JOURNAL_BYTES = 14
};

/** One of the daemon's limits, and how much of it is used. */
struct tally_quota;

enum tally_quota_scope {
	/** One ordinary user. */
	TALLY_QUOTA_SCOPE_USER = 0,
	/** The ordinary users together. */
	TALLY_QUOTA_SCOPE_TOTAL = 1,
	/** The administrators together. */
	TALLY_QUOTA_SCOPE_ADMIN = 2
};

/** The caller destroys *@health. */
TALLY_API enum tally_error tally_get_health(struct tally *handle, struct tally_health **health);

/** Frees @health. */
TALLY_API void tally_health_destroy(struct tally_health *health);

/** Writes one figure to *@value. False if the daemon does not have it, or for NULL. */
TALLY_API bool tally_health_get(const struct tally_health *health, enum tally_health_figure figure,
				uint64_t *value);

/** Borrowed from @health. NULL while there is no consumer. */
TALLY_API const char *tally_health_get_consumer_release(const struct tally_health *health);

/** The caller's own limits. An administrator also gets the totals, and what each user has used. */
TALLY_API size_t tally_health_get_quota_count(const struct tally_health *health);

/** Borrowed from @health and gone with it. NULL past the end. */
TALLY_API const struct tally_quota *
tally_health_get_quota_at_index(const struct tally_health *health, size_t index);

/** As tally-sessiond's --limit takes it, such as "sessions". Borrowed from @quota. */
TALLY_API const char *tally_quota_get_name(const struct tally_quota *quota);

/** What its numbers count, such as "bytes". Borrowed from @quota. */
TALLY_API const char *tally_quota_get_unit(const struct tally_quota *quota);

/** Whom it limits. */
TALLY_API enum tally_quota_scope tally_quota_get_scope(const struct tally_quota *quota);

/** Which user, with TALLY_QUOTA_SCOPE_USER. */
TALLY_API uid_t tally_quota_get_uid(const struct tally_quota *quota);

/** It can be above the limit, for example after a restart with a lower one. */
TALLY_API uint64_t tally_quota_get_used(const struct tally_quota *quota);

/** The most that is granted. */
TALLY_API uint64_t tally_quota_get_limit(const struct tally_quota *quota);

/** How often it has been in the way since the daemon started. */
TALLY_API uint64_t tally_quota_get_refusals(const struct tally_quota *quota);

#endif
