/*
 * The bounds that all series of a histogram share. Only a bucket with samples has a key, so they
 * come from the triggers, and are then the same at every scrape and on every machine.
 */
#pragma once

#include "ctl/client/reading.h"
#include "ctl/metrics/naming.h"

/* Inclusive upper bounds, ascending, without the one at infinity. */
struct bounds {
	int64_t *values;
	size_t count;
};

/* Where a histogram is kept. */
struct bounds_query {
	const struct tally_session_info *session;
	const struct channel *channel;
	const struct naming *naming;
};

/* These fill empty bounds. The first is false if no trigger feeds the histogram. */
bool bounds_from_triggers(struct bounds *bounds, const struct tally_trigger_set *triggers,
			  const struct bounds_query *query);
void bounds_from_buckets(struct bounds *bounds, const struct key *const *buckets, size_t count);

/* Removes those inside @bucket, since nobody knows on which side of them its samples lie. */
void bounds_remove_inside(struct bounds *bounds, const struct key *bucket);

void bounds_destroy(struct bounds *bounds);
