/* SPDX-License-Identifier: MIT */
#ifndef TALLY_MAP_CHANNEL_H
#define TALLY_MAP_CHANNEL_H

#include <tally/error.h>
#include <tally/map-types.h>

/**
 * A channel of a session. Its properties never change. Its keys, groups, values and drops are read
 * from the daemon at each call, or, for a channel of a snapshot, from that snapshot.
 */
struct tally_map_channel;
struct tally_map_channel_set;

struct tally_map_channel_descriptor;
struct tally_map_drop_set;
struct tally_map_group;
struct tally_map_group_set;
struct tally_map_key_set;

enum tally_map_channel_status {
	TALLY_MAP_CHANNEL_STATUS_OK = 0,
	TALLY_MAP_CHANNEL_STATUS_INVALID_PARAMETER = -1,
	TALLY_MAP_CHANNEL_STATUS_NOT_FOUND = -2,
	TALLY_MAP_CHANNEL_STATUS_ERROR = -3 /* tally_errno() of the channel's handle says why */
};

enum tally_map_channel_set_status {
	TALLY_MAP_CHANNEL_SET_STATUS_OK = 0,
	TALLY_MAP_CHANNEL_SET_STATUS_INVALID_PARAMETER = -1
};

/** Adds a channel to @session, started or not. @descriptor stays the caller's. */
TALLY_API enum tally_error
tally_session_add_map_channel(struct tally *handle, const char *session,
			      const struct tally_map_channel_descriptor *descriptor);

/** Likewise, and gives the new channel, whose name may be invented. The caller destroys it. */
TALLY_API enum tally_error
tally_session_create_map_channel(struct tally *handle, const char *session,
				 const struct tally_map_channel_descriptor *descriptor,
				 struct tally_map_channel **channel);

/** Removes a channel, with its keys and values, from the daemon. */
TALLY_API enum tally_error tally_session_remove_map_channel(struct tally *handle,
							    const char *session,
							    enum tally_map_channel_type type,
							    const char *name);

/** The channels of one type. The caller destroys the set. */
TALLY_API enum tally_error tally_session_list_map_channels(struct tally *handle,
							   const char *session,
							   enum tally_map_channel_type type,
							   struct tally_map_channel_set **channels);

/** The caller destroys the channel. TALLY_ERR_NO_CHANNEL if there is none. */
TALLY_API enum tally_error
tally_session_get_map_channel_by_name(struct tally *handle, const char *session,
				      enum tally_map_channel_type type, const char *name,
				      struct tally_map_channel **channel);

/** Frees the local object only. Not for a borrowed channel. */
TALLY_API void tally_map_channel_destroy(struct tally_map_channel *channel);

/** Borrowed from @channel. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_name(const struct tally_map_channel *channel, const char **name);

/** The daemon's number for the channel. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_id(const struct tally_map_channel *channel, uint64_t *id);

/** Kernel or user. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_type(const struct tally_map_channel *channel,
			   enum tally_map_channel_type *type);

/** The configured type; each group has an effective one. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_value_type(const struct tally_map_channel *channel,
				 enum tally_map_value_type *value_type);

/** How many series the channel has room for. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_max_key_count(const struct tally_map_channel *channel, uint64_t *count);

/** How long a series that was made from fields has to be idle before it makes way. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_min_idle(const struct tally_map_channel *channel, uint64_t *milliseconds);

/** How long such a series may be idle even with room to spare; 0 for ever. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_expire_after(const struct tally_map_channel *channel, uint64_t *milliseconds);

/** Per event or per rule match. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_update_policy(const struct tally_map_channel *channel,
				    enum tally_map_channel_update_policy *policy);

/** Only for a user channel. */
TALLY_API enum tally_map_channel_status
tally_map_channel_user_get_buffer_ownership(const struct tally_map_channel *channel,
					    enum tally_map_channel_buffer_ownership *ownership);

/** Only for a per-PID user channel. */
TALLY_API enum tally_map_channel_status
tally_map_channel_user_get_dead_group_policy(const struct tally_map_channel *channel,
					     enum tally_map_channel_dead_group_policy *policy);

/** Every key, in order of index. The caller destroys the set. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_keys(const struct tally_map_channel *channel,
			   struct tally_map_key_set **keys);

/** Every group, the shared one included. The caller destroys the set. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_groups(const struct tally_map_channel *channel,
			     struct tally_map_group_set **groups);

/** Only for a user channel. The caller destroys the group. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_shared_group(const struct tally_map_channel *channel,
				   struct tally_map_group **group);

/**
 * Only for a per-UID user channel: the user's groups, one for each effective value type, and
 * perhaps none. The caller destroys the set.
 */
TALLY_API enum tally_map_channel_status
tally_map_channel_user_get_group_by_uid(const struct tally_map_channel *channel, uid_t uid,
					struct tally_map_group_set **groups);

/** Only for a per-PID user channel: the PID's groups, if any. The caller destroys the set. */
TALLY_API enum tally_map_channel_status
tally_map_channel_user_get_group_by_pid(const struct tally_map_channel *channel, pid_t pid,
					struct tally_map_group_set **groups);

/** What the channel did not count, by reason. The caller destroys the set. */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_drops(const struct tally_map_channel *channel,
			    struct tally_map_drop_set **drops);

/**
 * How often the channel has been cleared or reset. If two snapshots agree on it, the differences of
 * their values are what was counted between them.
 */
TALLY_API enum tally_map_channel_status
tally_map_channel_get_clear_count(const struct tally_map_channel *channel, uint64_t *count);

/** How many channels @set has. */
TALLY_API enum tally_map_channel_set_status
tally_map_channel_set_get_count(const struct tally_map_channel_set *set, uint64_t *count);

/** Borrowed from @set. */
TALLY_API enum tally_map_channel_set_status
tally_map_channel_set_get_at_index(const struct tally_map_channel_set *set, uint64_t index,
				   const struct tally_map_channel **channel);

/** Frees @set and its channel objects. */
TALLY_API void tally_map_channel_set_destroy(struct tally_map_channel_set *set);

#endif
