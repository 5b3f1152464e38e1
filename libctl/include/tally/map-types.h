/* SPDX-License-Identifier: MIT */
#ifndef TALLY_MAP_TYPES_H
#define TALLY_MAP_TYPES_H

/** What a channel counts. A session can have a channel of each type under one name. */
enum tally_map_channel_type {
	TALLY_MAP_CHANNEL_TYPE_KERNEL = 0,
	TALLY_MAP_CHANNEL_TYPE_USER = 1
};

/** Whether a user channel keeps a group for each user or for each process. */
enum tally_map_channel_buffer_ownership {
	TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_UID = 0,
	TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_PID = 1
};

/** What a per-PID channel does with the values of a process that has died. */
enum tally_map_channel_dead_group_policy {
	TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_DROP = 0,
	TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_SUM_INTO_SHARED = 1
};

/** Whether several triggers that give one key for one event add to it once, or once each. */
enum tally_map_channel_update_policy {
	TALLY_MAP_CHANNEL_UPDATE_POLICY_PER_EVENT = 0,
	TALLY_MAP_CHANNEL_UPDATE_POLICY_PER_RULE_MATCH = 1
};

/** The width at which values wrap. */
enum tally_map_value_type {
	TALLY_MAP_VALUE_TYPE_SIGNED_INT_32 = 0,
	TALLY_MAP_VALUE_TYPE_SIGNED_INT_64 = 1, /* 32-bit applications are not counted */
	TALLY_MAP_VALUE_TYPE_SIGNED_INT_MAX = 2 /* as wide as each application */
};

#endif
