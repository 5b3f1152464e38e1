/*
 * The reply to a Read has a reading of each source that was named, and the sums that were asked
 * for. A worker builds all of it, and packs it for the loop to send.
 */
#pragma once

#include "consumerd/source/registry.h"
#include "proto/connection.h"

/* For workers. NULL if out of memory. */
struct packet *read_reply_new(struct registry *registry, uint64_t id,
			      const Consumer__Read *request);

/*
 * Replaces the largest readings with EMSGSIZE until @reply packs into @limit bytes, so that one
 * bloated segment does not spoil the others.
 */
void read_reply_fit(const Consumer__Reply *reply, size_t limit);
