#include "sessiond/reads/key-rounds.h"

#include "sessiond/consumer/sources.h"
#include "sessiond/model/sample.h"

static int learn(struct daemon *daemon, const Consumer__Reading *wire, struct reply_keys keys,
		 struct read_request *next)
{
	struct source *source = registry_find_source(&daemon->registry, wire->source);
	struct reading reading = { .source = source };

	/* The last round meets any error again. */
	if (!source || source->type != SOURCE_SEGMENT || wire->error)
		return 0;
	if (wire->lacks_slot_map)
		source->slot_map.state = SLOT_MAP_STALE;

	int err = sources_link_keys(wire, &reading, keys);

	if (!err)
		err = sample_learn_keys(&reading);
	return err || !next ? err : read_request_add_slot_map(next, source);
}

int key_round_conclude(struct daemon *daemon, const Consumer__Reply *reply,
		       struct read_request *next)
{
	AUTO_ARENA arena = { 0 };
	struct reply_keys keys;
	int err = sources_decode_keys(reply, &arena, &keys);

	for (size_t i = 0; !err && i < reply->n_postponed; i++) {
		struct source *source =
			registry_find_source(&daemon->registry, reply->postponed[i]);

		if (source && source->type == SOURCE_SEGMENT)
			err = read_request_add_whole(next, source);
	}
	for (size_t i = 0; !err && i < reply->n_readings; i++)
		err = learn(daemon, reply->readings[i], keys, next->whole.count ? next : NULL);
	next->key_budget = KEYS_PER_ROUND;
	next->only_keys = true;
	return err;
}
