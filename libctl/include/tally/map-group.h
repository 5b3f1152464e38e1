/* SPDX-License-Identifier: MIT */
#ifndef TALLY_MAP_GROUP_H
#define TALLY_MAP_GROUP_H

#include <tally/api.h>
#include <tally/map-types.h>

/** One owner's values in a channel. */
struct tally_map_group;
struct tally_map_group_set;

struct tally_map_values_set;

enum tally_map_group_type {
	TALLY_MAP_GROUP_TYPE_KERNEL_GLOBAL = 0,
	TALLY_MAP_GROUP_TYPE_USER_PER_USER = 1,
	TALLY_MAP_GROUP_TYPE_USER_PER_PROCESS = 2,
	TALLY_MAP_GROUP_TYPE_SHARED = 3, /* no owner and no CPUs; only the daemon writes it */
	TALLY_MAP_GROUP_TYPE_TOTAL = 4   /* all the others as one map; see TALLY_SNAPSHOT_TOTALS */
};

enum tally_map_group_status {
	TALLY_MAP_GROUP_STATUS_OK = 0,
	TALLY_MAP_GROUP_STATUS_INVALID_PARAMETER = -1,
	TALLY_MAP_GROUP_STATUS_ERROR = -2 /* tally_errno() of the group's handle says why */
};

enum tally_map_group_set_status {
	TALLY_MAP_GROUP_SET_STATUS_OK = 0,
	TALLY_MAP_GROUP_SET_STATUS_INVALID_PARAMETER = -1
};

/** Frees the local object only. Not for a borrowed group. */
TALLY_API void tally_map_group_destroy(struct tally_map_group *group);

/** The daemon's number for the group. Unlike a PID, it is never reused. */
TALLY_API enum tally_map_group_status tally_map_group_get_id(const struct tally_map_group *group,
							     uint64_t *id);

/** What kind of owner the group has. */
TALLY_API enum tally_map_group_status tally_map_group_get_type(const struct tally_map_group *group,
							       enum tally_map_group_type *type);

/** SIGNED_INT_32 or SIGNED_INT_64. */
TALLY_API enum tally_map_group_status
tally_map_group_get_effective_value_type(const struct tally_map_group *group,
					 enum tally_map_value_type *value_type);

/** Only for the group of a user or a process: the UID or the PID. */
TALLY_API enum tally_map_group_status
tally_map_group_user_get_owner_id(const struct tally_map_group *group, uint64_t *id);

/**
 * Only for the group of a user or a process: the user name, or the UID in decimal if it has none;
 * or the command name. Borrowed from @group.
 */
TALLY_API enum tally_map_group_status
tally_map_group_user_get_owner_name(const struct tally_map_group *group, const char **name);

/**
 * Samples the group now, or gives what its snapshot holds. ERROR if the group has died. The caller
 * destroys the set.
 */
TALLY_API enum tally_map_group_status
tally_map_group_get_values(const struct tally_map_group *group,
			   struct tally_map_values_set **values);

/** How many groups @set has. */
TALLY_API enum tally_map_group_set_status
tally_map_group_set_get_count(const struct tally_map_group_set *set, uint64_t *count);

/** Borrowed from @set. */
TALLY_API enum tally_map_group_set_status
tally_map_group_set_get_at_index(const struct tally_map_group_set *set, uint64_t index,
				 const struct tally_map_group **group);

/** Frees @set and its group objects. */
TALLY_API void tally_map_group_set_destroy(struct tally_map_group_set *set);

#endif
