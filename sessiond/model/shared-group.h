/*
 * A user channel's shared group has what dead processes left, and what the daemon itself adds: for
 * add-value, and for the triggers whose condition is no event. This does that adding.
 */
#pragma once

#include "sessiond/model/trigger.h"

/*
 * Adds to a key of the shared group, for an action or with NULL for a user. -ENOSPC if that cannot
 * be done, for the drop_reason of its keys.
 */
int shared_group_add(struct channel *channel, const char *text, int64_t amount,
		     const struct trigger *trigger, const struct action *action);
