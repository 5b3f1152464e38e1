/*
 * This daemon's copies of the kernel sources, which keep the kernel counting while there is no
 * consumer; and, at start, of all that the consumer has kept. Segments are then their groups', and
 * pidfds their watches'.
 */
#pragma once

#include "base/array.h"
#include "base/index.h"
#include "proto/fd-bundle.h"
#include "sessiond/consumer/link.h"

struct daemon;

struct custody {
	struct index bundles;
	struct cds_list_head all;

	/* The consumer keeps these until the journal has said that they are gone. */
	ARRAY(uint64_t) removed;
	ARRAY(uint64_t) retired;
};

void custody_init(struct custody *custody);
void custody_destroy(struct daemon *daemon);

/* For struct consumer_link. */
void custody_receive(struct consumer_link *link, struct fd_bundle *bundle, bool is_whole);

/* NULL if there is no copy of it. */
struct fd_bundle *custody_find(const struct daemon *daemon, uint64_t id);

/* Has the consumer adopt the source. False if there is no copy of it. */
bool custody_offer(struct daemon *daemon, uint64_t id);

/* Closes the copy, if there is one, and has the consumer drop its own. */
void custody_release(struct daemon *daemon, uint64_t id);

/* The same, once the journal has it. Unless it @has_values, also if the journal cannot. */
void custody_release_later(struct daemon *daemon, uint64_t id, bool has_values);
void custody_release_pending(struct daemon *daemon, bool is_journalled);

/* While the consumer still has its own, closing the copies does not wait for the kernel. */
void custody_close_all(struct daemon *daemon);

/* After a replay: releases what nothing has claimed, and says whether there was any. */
bool custody_settle(struct daemon *daemon);
