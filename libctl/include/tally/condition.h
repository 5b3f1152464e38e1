/* SPDX-License-Identifier: MIT */
#ifndef TALLY_CONDITION_H
#define TALLY_CONDITION_H

#include <tally/error.h>
#include <tally/map-types.h>

/** When a trigger fires. The sessions and channels that it names need not exist yet. */
struct tally_condition;

struct tally_event_rule;

enum tally_condition_type {
	TALLY_CONDITION_TYPE_EVENT_RULE_MATCHES = 0,
	TALLY_CONDITION_TYPE_SESSION_STARTED = 1,
	TALLY_CONDITION_TYPE_SESSION_STOPPED = 2,
	TALLY_CONDITION_TYPE_PROCESS_EXITED = 3,
	TALLY_CONDITION_TYPE_MAP_VALUE_GE = 4
};

/** An event matches @rule, which is copied. The caller destroys the condition. */
TALLY_API enum tally_error
tally_condition_create_event_rule_matches(struct tally *handle, const struct tally_event_rule *rule,
					  struct tally_condition **condition);

/** @session starts, or with NULL any session does. The caller destroys the condition. */
TALLY_API enum tally_error
tally_condition_create_session_started(struct tally *handle, const char *session,
				       struct tally_condition **condition);

/** @session stops, or with NULL any session does. The caller destroys the condition. */
TALLY_API enum tally_error
tally_condition_create_session_stopped(struct tally *handle, const char *session,
				       struct tally_condition **condition);

/**
 * An attached process whose command name matches @glob exits; NULL means "*". The caller destroys
 * the condition.
 */
TALLY_API enum tally_error
tally_condition_create_process_exited(struct tally *handle, const char *glob,
				      struct tally_condition **condition);

/**
 * The total of @key, which is no template, reaches @threshold. It is checked every 250 ms and at
 * every read, and fires once for each crossing. The caller destroys the condition.
 */
TALLY_API enum tally_error
tally_condition_create_map_value_ge(struct tally *handle, const char *session,
				    enum tally_map_channel_type channel_type, const char *channel,
				    const char *key, int64_t threshold,
				    struct tally_condition **condition);

/** Frees @condition. Triggers made from it have their own copy. */
TALLY_API void tally_condition_destroy(struct tally_condition *condition);

/** Decides which of the getters below apply; the others give NULL or 0. */
TALLY_API enum tally_condition_type
tally_condition_get_type(const struct tally_condition *condition);

/** EVENT_RULE_MATCHES. Borrowed from @condition. */
TALLY_API const struct tally_event_rule *
tally_condition_get_event_rule(const struct tally_condition *condition);

/** MAP_VALUE_GE, and the session conditions, where NULL means any. Borrowed from @condition. */
TALLY_API const char *tally_condition_get_session_name(const struct tally_condition *condition);

/** MAP_VALUE_GE. */
TALLY_API enum tally_map_channel_type
tally_condition_get_channel_type(const struct tally_condition *condition);

/** MAP_VALUE_GE. Borrowed from @condition. */
TALLY_API const char *tally_condition_get_channel_name(const struct tally_condition *condition);

/** MAP_VALUE_GE. Borrowed from @condition. */
TALLY_API const char *tally_condition_get_key(const struct tally_condition *condition);

/** MAP_VALUE_GE. */
TALLY_API int64_t tally_condition_get_threshold(const struct tally_condition *condition);

/** PROCESS_EXITED: the glob, or NULL for any process. Borrowed from @condition. */
TALLY_API const char *tally_condition_get_process_name(const struct tally_condition *condition);

#endif
