/* A map channel as the library hands it out: a live one, or one frozen in a snapshot. */
#pragma once

#include <tally/map-channel.h>

#include "libctl/control/call.h"

/* The other members point into `reply`. */
struct tally_map_channel {
	struct reply *reply;
	const Rpc__Session *session;
	const Rpc__Channel *message;
	const Rpc__ChannelValues *frozen; /* NULL unless it is a snapshot's */
};

/* NULL without memory. */
struct tally_map_channel *channel_create(struct reply *reply, const Rpc__Session *session,
					 const Rpc__Channel *message,
					 const Rpc__ChannelValues *frozen);

static inline enum tally_map_channel_status
channel_fail_memory(const struct tally_map_channel *channel)
{
	(void)fail_memory(channel->reply->handle);
	return TALLY_MAP_CHANNEL_STATUS_ERROR;
}
