/* Keeps the consumer's sources in step with the model's, and turns its replies into readings. */
#pragma once

#include "base/arena.h"
#include "sessiond/consumer/link.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/group.h"
#include "sessiond/model/refusal.h"

void sources_add_segment(struct daemon *daemon, const struct group *group);

/* For struct registry and struct consumer_link. */
void sources_removed(struct registry *registry, struct source *source);
void sources_refill(struct consumer_link *link);

/* Whether the consumer has it. The others read as empty. */
bool source_is_open(struct source *source);

int sources_decode_cells(const Consumer__Reading *wire, cells_t *cells);

struct reply_keys {
	struct field_key *items;
	size_t count;
};

int sources_decode_keys(const Consumer__Reply *wire, struct arena *arena, struct reply_keys *out);

int sources_link_keys(const Consumer__Reading *wire, struct reading *reading,
		      struct reply_keys keys);

/* Fills in what the consumer said about reading->source. It borrows from @wire and @keys. */
int sources_decode(struct daemon *daemon, const Consumer__Reading *wire, struct reading *reading,
		   struct reply_keys keys, struct refusal *refusal);
