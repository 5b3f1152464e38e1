/* Puts together the consumer's Read, with the slot maps that the consumer lacks for it. */
#pragma once

#include "base/arena.h"
#include "proto/consumer.pb-c.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/registry.h"

struct sum_order {
	uint64_t channel_id;
	size_t first; /* in `summed` */
	Consumer__Sum wire;
};

/* Zero is empty. It borrows from the sources until it is sent. */
struct read_request {
	ARRAY(uint64_t) whole;
	ARRAY(uint64_t) summed;
	ARRAY(struct sum_order) sums;
	ARRAY(Consumer__SlotMap *) slot_maps;
	struct arena arena;

	/* As in consumer.proto. */
	uint64_t key_budget;
	uint64_t cell_limit;
	bool only_keys;
};

/* Asks for all of the source's cells. */
int read_request_add_whole(struct read_request *request, struct source *source);

/* Asks only for its share of the channel's totals. Add one channel's sources together. */
int read_request_add_summed(struct read_request *request, struct source *source);

/* Only sends what the consumer lacks for summing it in a later request. */
int read_request_add_slot_map(struct read_request *request, struct source *source);

/* Whether the consumer can sum @source. */
bool source_can_be_summed(struct source *source);

/* NULL if memory runs out. */
Consumer__Read *read_request_wire(struct read_request *request);

/* The consumer has answered, so it has the slot maps. Call this before any of them changes. */
void read_request_confirm(const struct read_request *request, const struct registry *registry);

/* Leaves it empty. */
void read_request_destroy(struct read_request *request);
