/* A descriptor holds the properties of a map channel that is yet to be made. */
#pragma once

#include <tally/map-channel-descriptor.h>

#include "proto/control.pb-c.h"
#include "proto/fixed-limits.h"

struct tally_map_channel_descriptor {
	Rpc__Channel message; /* but for the name */
	char *name;           /* NULL until set */
};

static inline bool channel_is_user(const Rpc__Channel *channel)
{
	return channel->type == RPC__CHANNEL_TYPE__CHANNEL_TYPE_USER;
}

static inline bool channel_is_per_uid(const Rpc__Channel *channel)
{
	return channel_is_user(channel) && channel->ownership == RPC__OWNERSHIP__OWNERSHIP_PER_UID;
}

static inline bool channel_is_per_pid(const Rpc__Channel *channel)
{
	return channel_is_user(channel) && channel->ownership == RPC__OWNERSHIP__OWNERSHIP_PER_PID;
}

static inline uint64_t channel_min_idle(const Rpc__Channel *channel)
{
	return channel->has_min_idle ? channel->min_idle : DEFAULT_MIN_IDLE;
}
