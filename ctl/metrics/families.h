/*
 * A channel's metrics as Prometheus's metric families. What a series is called there depends on its
 * own metric alone, so no other can rename it. Metrics may share a family, but then have its type,
 * and differ in the label `key` or `by`.
 */
#pragma once

#include "ctl/client/reading.h"
#include "ctl/metrics/exposition.h"

/* A channel on its way into an exposition. */
struct exported_channel {
	struct exposition *exposition;
	const struct channel *channel;
	const char *labels;         /* of the session and the channel */
	const struct total *totals; /* by the index of the key */
	bool lets_totals_fall;
};

void add_metric(const struct exported_channel *out, const struct tally_metric *metric);
