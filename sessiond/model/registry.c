#include "sessiond/model/registry.h"

/* IDs follow the clock, since the gaps in a sequence would count what other users make. */
uint64_t registry_next_id(struct registry *registry)
{
	uint64_t now = wall_clock_now() / 1000;

	if (!registry->reuses_id && registry->last_id < now)
		registry->last_id = now;
	registry->reuses_id = false;
	return ++registry->last_id;
}

struct source *registry_find_source(const struct registry *registry, uint64_t id)
{
	return index_find(&registry->sources, &id);
}
