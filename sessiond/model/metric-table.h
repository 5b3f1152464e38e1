/*
 * A channel's metrics and their series; rules/metric.h says what those are. A metric outlives the
 * action that declared it, so whoever reads the channel needs no trigger to understand its values.
 *
 * The table also has the schemas of the records that applications and BPF programs make: a record
 * names its schema, and the schema names the metric.
 */
#pragma once

#include "base/array.h"
#include "base/index.h"
#include "proto/fixed-limits.h"
#include "rules/metric.h"
#include "sessiond/model/quota.h"

/* Beyond the channel's maximum of keys. Applications choose their events, and so some metrics. */
#define LIMIT_SPARE_SCHEMAS 16384

struct channel_metric {
	struct metric metric;
	uint32_t index;
	uint32_t series_count;

	/* False if it is known only from a key or a record, so that its bounds are not. */
	bool is_declared;
	uint64_t declared_in; /* 1 + the version of the rules; 0 if an earlier daemon saw that */
	uint64_t changed_in;  /* the table's version */
	void *details;        /* holds the bounds, the unit and the description */
};

struct series {
	struct channel_metric *owner;
	uint32_t index;
	const char *values;
};

struct schema {
	uint64_t id;
	struct channel_metric *owner;
	uint8_t label_types[LIMIT_LABELS]; /* each an enum field_type */
};

struct metric_table {
	/* By index. These only grow. */
	ARRAY(struct channel_metric *) metrics;
	ARRAY(struct series *) series;
	ARRAY(struct schema *) schemas;
	uint64_t version; /* moves when a metric changes, or gains a schema */

	struct index metric_index;
	struct index series_index; /* of those that have several keys */
	struct index schema_index;

	/* For what actions have declared. A series, and a metric that came with it, is its keys'.
	 */
	struct account *account;
	uint64_t declared_bytes;
	struct receipt memory_receipt;
	struct receipt journal_receipt;
};

void metric_table_init(struct metric_table *table, struct account *account);
void metric_table_destroy(struct metric_table *table);

/* Finds the metric that is @like, or adds an undeclared one. NULL if memory runs out. */
struct channel_metric *metric_table_get(struct metric_table *table, const struct metric *like);

/* For a new key: the series that its other keys have, or a new one. NULL if memory runs out. */
struct series *metric_table_get_series(struct metric_table *table, struct channel_metric *metric,
				       const char *values);

/*
 * Takes what an action says about @metric. Under one version of the rules, the first unit and
 * description stand, and the bounds are those that all actions have. A later version starts over,
 * but a gauge stays one. Without room in the owner's limits, nothing changes. 0 or -ENOMEM.
 */
int metric_table_declare(struct metric_table *table, struct channel_metric *metric,
			 const struct metric *declared);

/* Likewise for a metric that is made from fields, together with the schema of its records. */
int metric_table_declare_schema(struct metric_table *table, const struct metric *declared,
				struct schema schema, uint32_t max_key_count);

const struct schema *metric_table_find_schema(const struct metric_table *table, uint64_t id);

/* These two are for the journal, and ask no limit. 0 or -ENOMEM. */
int metric_table_set(struct metric_table *table, struct channel_metric *metric,
		     const struct metric *details);
int metric_table_add_schema(struct metric_table *table, struct schema schema);
