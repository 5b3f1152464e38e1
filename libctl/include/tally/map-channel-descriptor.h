/* SPDX-License-Identifier: MIT */
#ifndef TALLY_MAP_CHANNEL_DESCRIPTOR_H
#define TALLY_MAP_CHANNEL_DESCRIPTOR_H

#include <tally/api.h>
#include <tally/map-types.h>

/** The properties of a channel to be added. It belongs to no handle. */
struct tally_map_channel_descriptor;

enum tally_map_channel_descriptor_status {
	TALLY_MAP_CHANNEL_DESCRIPTOR_STATUS_OK = 0,
	TALLY_MAP_CHANNEL_DESCRIPTOR_STATUS_UNSET = 1,
	TALLY_MAP_CHANNEL_DESCRIPTOR_STATUS_INVALID_PARAMETER = -1
};

/**
 * Describes a kernel channel of 4096 keys, updated per event. The caller destroys it. NULL for an
 * unknown enumerator, or without memory.
 */
TALLY_API struct tally_map_channel_descriptor *
tally_map_channel_descriptor_kernel_string_key_scalar_value_create(
	enum tally_map_value_type value_type);

/** Likewise for a user channel. A per-PID one sums dead processes into the shared group. */
TALLY_API struct tally_map_channel_descriptor *
tally_map_channel_descriptor_user_string_key_scalar_value_create(
	enum tally_map_value_type value_type, enum tally_map_channel_buffer_ownership ownership);

/** Frees @descriptor. Channels added from it stay. */
TALLY_API void
tally_map_channel_descriptor_destroy(struct tally_map_channel_descriptor *descriptor);

/** Borrowed until the name is set again. UNSET while the daemon is to invent one. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_get_name(const struct tally_map_channel_descriptor *descriptor,
				      const char **name);

/** Copies @name, which is checked when the channel is added. INVALID_PARAMETER without memory. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_set_name(struct tally_map_channel_descriptor *descriptor,
				      const char *name);

/** Kernel or user. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_get_type(const struct tally_map_channel_descriptor *descriptor,
				      enum tally_map_channel_type *type);

/** As given at creation. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_get_value_type(const struct tally_map_channel_descriptor *descriptor,
					    enum tally_map_value_type *value_type);

/** How many series the channel has room for. */
TALLY_API enum tally_map_channel_descriptor_status tally_map_channel_descriptor_get_max_key_count(
	const struct tally_map_channel_descriptor *descriptor, uint64_t *count);

/** @count is above 0. The daemon's upper limit applies when the channel is added. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_set_max_key_count(struct tally_map_channel_descriptor *descriptor,
					       uint64_t count);

/** 15 minutes unless set. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_get_min_idle(const struct tally_map_channel_descriptor *descriptor,
					  uint64_t *milliseconds);

/**
 * How long a series that was made from fields has to be idle before it makes way for a new one:
 * from 0 to ten years.
 */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_set_min_idle(struct tally_map_channel_descriptor *descriptor,
					  uint64_t milliseconds);

/** 0 unless set. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_get_expire_after(const struct tally_map_channel_descriptor *descriptor,
					      uint64_t *milliseconds);

/** How long such a series may be idle even with room to spare: up to ten years, or 0 for ever. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_set_expire_after(struct tally_map_channel_descriptor *descriptor,
					      uint64_t milliseconds);

/** PER_EVENT unless set. */
TALLY_API enum tally_map_channel_descriptor_status tally_map_channel_descriptor_get_update_policy(
	const struct tally_map_channel_descriptor *descriptor,
	enum tally_map_channel_update_policy *policy);

/** For either type of channel. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_set_update_policy(struct tally_map_channel_descriptor *descriptor,
					       enum tally_map_channel_update_policy policy);

/** Only for a user channel. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_user_get_buffer_ownership(
	const struct tally_map_channel_descriptor *descriptor,
	enum tally_map_channel_buffer_ownership *ownership);

/** Only for a per-PID user channel. SUM_INTO_SHARED unless set. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_user_get_dead_group_policy(
	const struct tally_map_channel_descriptor *descriptor,
	enum tally_map_channel_dead_group_policy *policy);

/** Only for a per-PID user channel. */
TALLY_API enum tally_map_channel_descriptor_status
tally_map_channel_descriptor_user_set_dead_group_policy(
	struct tally_map_channel_descriptor *descriptor,
	enum tally_map_channel_dead_group_policy policy);

#endif
