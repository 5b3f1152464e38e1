/*
 * Both daemons hold every descriptor that counts depend on, so that either can die without loss.
 * This is the session daemon's side: it keeps copies of the kernel sources that the consumer opens,
 * and gives a new consumer everything that the last one had.
 *
 * At start it also holds all that the consumer returns, until the segments go to their groups and
 * the pidfds to their processes.
 */
#pragma once

#include "sessiond/consumer/link.h"
#include "sessiond/model/group.h"
#include "sessiond/model/process.h"
#include "sessiond/model/registry.h"

/* The IDs of the bundles that are no object's, with Source in consumer.proto. */
enum {
	HELD_REPORT_SOCKET = 1,
	HELD_SPILL,
	HELD_TASK_LOG = CONSUMER__SOURCE__SOURCE_TASK_LOG,
};

/* See fd-store.h. */
struct fd_spill {
	int ends[2]; /* to write to, and to read from; or -1 */
	size_t packet_count;
	size_t compact_count; /* of those, how many the last compaction wrote */
};

struct held_fds {
	struct registry *registry;
	struct consumer_link *consumer;
	struct index bundles; /* of struct fd_bundle */
	struct cds_list_head all;
	struct fd_spill spill;

	/* The consumer keeps these until the journal has said that they are gone. */
	ARRAY(uint64_t) removed;
	ARRAY(uint64_t) retired;
};

void held_fds_init(struct held_fds *held, struct registry *registry,
		   struct consumer_link *consumer);
void held_fds_destroy(struct held_fds *held);

/* It may take @bundle. One that is not whole lacks descriptors. */
void held_fds_receive(struct held_fds *held, struct fd_bundle *bundle, bool is_whole);

/* NULL if there is no copy of it. */
struct fd_bundle *held_fds_find(const struct held_fds *held, uint64_t id);

/* Takes @bundle, which is a stranded file's, and gives the consumer a copy. NULL if it does not. */
const struct fd_bundle *held_fds_share(struct held_fds *held, struct fd_bundle *bundle);

/* Visits the stranded files' bundles, and releases those that @keeps refuses. */
void held_fds_visit_stranded(struct held_fds *held,
			     bool (*keeps)(void *context, const struct fd_bundle *bundle),
			     void *context);

/* Whether the consumer has it. The others read as empty. */
bool source_is_open(struct source *source);

/* It borrows the pidfd. */
struct fd_bundle pidfd_bundle(struct process *process);

/* These give the consumer a copy. A pidfd tells the next daemon of a death that this one missed. */
void held_fds_offer_pidfd(struct held_fds *held, struct process *process);
void held_fds_offer_segment(struct held_fds *held, const struct group *group);

/* In place of whatever the consumer has under that ID. False if there is no copy of it. */
bool held_fds_offer_again(struct held_fds *held, struct source *source);

/* Gives a new consumer every pidfd and source. */
void held_fds_refill(struct held_fds *held);

/* Closes the copy, if there is one, and has the consumer drop its own. */
void held_fds_release(struct held_fds *held, uint64_t id);

/* The same, once the journal has it. Unless it @has_values, also if the journal cannot. */
void held_fds_release_later(struct held_fds *held, uint64_t id, bool has_values);
void held_fds_release_pending(struct held_fds *held, bool is_journalled);

/* While the consumer still has its own, closing the copies does not wait for the kernel. */
void held_fds_close_all(struct held_fds *held);

/* After a replay: releases what nothing has claimed, and says whether there was any. */
bool held_fds_release_unclaimed(struct held_fds *held);
