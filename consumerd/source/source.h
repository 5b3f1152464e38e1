/*
 * A source is anything with per-CPU counters to read: a segment of shared memory, a perf event, or
 * a channel's BPF programs. The structure of each kind begins with a struct source, zeroed.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <urcu/rculfhash.h>

#include "base/scoped.h"
#include "consumerd/source/reading.h"
#include "proto/fd-bundle.h"
#include "proto/message.h"

struct source;

/* What a Read asks of one source; see consumer.proto. Zero is a plain reading. */
struct read_options {
	bool drains_extremes;
	const uint64_t *live_tokens;
	size_t live_token_count; /* 0 if sessiond has not said who lives */
};

struct source_ops {
	/* These two give 0 or -errno, and run on a worker, which holds the source's lock. */
	int (*read)(struct source *source, const struct read_options *options,
		    Consumer__Reading *reading);

	/* NULL for a source that has no room to give back. */
	int (*reclaim)(struct source *source, const Consumer__Reclamation *order);

	/*
	 * Fills @bundle, by fd_bundle_init() or fd_bundle_init_packed(), with all that a
	 * source_adopter needs. The descriptors stay the source's. They have to keep the kernel
	 * counting by themselves. A request that changes them or the state hands the source over
	 * again before it replies. Runs on the loop, beside readers. A source without it is lost
	 * with its consumer.
	 */
	int (*describe)(const struct source *source, struct fd_bundle *bundle);

	/* May be slow: closing a perf event waits for the kernel's own grace period. */
	void (*destroy)(struct source *source);
};

struct source {
	const struct source_ops *ops;

	/* The registry's. */
	uint64_t id;
	struct cds_lfht_node node;
	struct source *next_retired;
	pthread_mutex_t lock;

	/*
	 * Which keys sessiond knows already; see SlotMap in consumer.proto. It is under the lock,
	 * and only ever saves work: a source without one is read whole, with all its keys.
	 */
	Consumer__SlotMap *slot_map;
};

/*
 * Makes a source that reads on where the described one left off; requests.c has one for each kind.
 * It takes the descriptors that it keeps with take_fd(), and the caller closes the rest. It runs on
 * the loop, and checks the state, which another release may have written.
 *
 * A source is also destroyed when its consumer stops and the session daemon's copies go on
 * counting. So destroying only closes descriptors: it never disables or detaches anything.
 */
typedef int source_adopter(struct fd_bundle *bundle, struct source **out);

static inline void source_destroy(struct source *source)
{
	message_free(source->slot_map);
	source->ops->destroy(source);
}
DEFINE_AUTO(source, source_destroy)

/* Stands in for a source that could not be made: reading it gives @err. NULL if out of memory. */
struct source *failed_source_new(int err);

/* For a bundle that the consumer cannot read, and only keeps for the session daemon. */
source_adopter source_keep;

/* A copy that outlives the request. NULL if it is malformed, or memory runs out. */
Consumer__SlotMap *slot_map_copy(const Consumer__SlotMap *slot_map);

/* 0 unless sessiond knows the key of that slot of the field area. @slot_map may be NULL. */
static inline uint32_t slot_map_column(const Consumer__SlotMap *slot_map, uint32_t slot)
{
	if (!slot_map || slot - slot_map->first_field_slot >= slot_map->n_columns)
		return 0;
	return slot_map->columns[slot - slot_map->first_field_slot];
}

/* Of those that are only kept, a socket may, in what waits there for the next session daemon. */
bool source_may_have_counts(const struct source *source);
