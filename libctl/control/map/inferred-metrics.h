/*
 * Release 0.1 had keys and no metrics. For its snapshots, this works out what it can: names and
 * labels from the keys' spelling, and bounds from the buckets that have samples.
 */
#pragma once

#include "libctl/control/map/key.h"

/* Makes the set's metrics and series, and gives each key its series. 0 or -ENOMEM. */
int infer_series(struct tally_map_key_set *set);

/* The default bounds if the buckets of all its series fit them, or else their edges. */
int infer_bounds(struct tally_metric *metric, struct arena *arena);
