/*
 * A set of keys, with the metrics and series that they spell. It is one channel's part of a reply,
 * linked up so that each can be reached from the others.
 */
#pragma once

#include <tally/metric.h>

#include "base/arena.h"
#include "libctl/control/map/reading.h"
#include "rules/metric.h"

struct tally_metric {
	struct metric metric;
	const Rpc__Metric *message; /* NULL if it is inferred from keys */
	bool has_unknown_bounds;
	const struct tally_series **series;
	size_t series_count;
	size_t rank; /* lower for an older one */
};

struct tally_series {
	struct tally_metric *owner;
	const char *values;
	const struct tally_map_key **keys;
	size_t key_count;
	bool is_overflow;
};

struct tally_map_key {
	const Rpc__Key *message;
	uint64_t index; /* its ID */
	size_t position;
	const char *text;
	const char *series_text;
	struct tally_series *series;
};

struct tally_map_key_set {
	struct reply *reply;
	struct arena arena; /* has the three arrays, and the strings that the reply lacks */
	struct tally_map_key *keys;
	size_t count;
	struct tally_metric *metrics;
	const struct tally_metric **ranked; /* the same, oldest first */
	size_t metric_count;
	struct tally_series *series;
	size_t series_count;

	const struct tally_map_key **_Atomic sorted; /* by text; made for the first lookup */
};

/* Gives a set that has its keys the metrics and series of @values. 0 or -ENOMEM. */
int key_set_add_metrics(struct tally_map_key_set *set, const Rpc__ChannelValues *values);
