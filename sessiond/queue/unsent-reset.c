#include "sessiond/queue/unsent-reset.h"

#include <errno.h>
#include <stdlib.h>

int unsent_reset_reserve(struct unsent_reset *reset, size_t count)
{
	return array_reserve(&reset->channels, count) ? 0 : -ENOMEM;
}

void unsent_reset_add(struct unsent_reset *reset, struct channel *channel)
{
	reset->channels.items[reset->channels.count++] = channel->id;
	channel->unsent_resets++;
}

void unsent_reset_end(struct unsent_reset *reset, const struct registry *registry, bool is_lost)
{
	array_for_each (id, &reset->channels) {
		struct channel *channel = channel_find_id(registry, *id);

		if (!channel)
			continue;
		channel->unsent_resets--;
		channel->drops[DROP_DAEMON_GAP] += is_lost;
		channel_touch(channel);
	}
	free(reset->channels.items);
	*reset = (struct unsent_reset){ 0 };
}
