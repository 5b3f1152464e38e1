/*
 * A channel's keys. A key is one number that readers see: a series, or one part of it
 * (rules/key.h). It keeps its index while its channel lives, since readers cache indices. No two
 * keys are spelled alike, so where two metrics could spell one, it is the first's.
 *
 * Fixed keys, which need no field, are admitted while there are fewer than the limit of *them*, so
 * no noisy field can crowd them out. Keys from fields get whatever room all keys together leave.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/index.h"
#include "proto/fixed-limits.h"
#include "proto/segment.h"
#include "rules/key.h"
#include "sessiond/model/cells.h"
#include "sessiond/model/metric-table.h"
#include "sessiond/model/quota.h"

/* Of the kernel counters that feed a key, since the last clear. Times are in nanoseconds. */
struct key_times {
	uint64_t enabled;
	uint64_t running;
	uint64_t estimate; /* of the total, had they run all the time */
};

struct key {
	struct series *series;
	struct key_part part;
	const char *text;
	uint32_t series_length; /* of the text, up to the part */
	uint32_t index;
	uint32_t slot;          /* 0 unless it is fixed */
	bool has_fallen;        /* a negative amount has fed it, whatever its metric's kind */
	struct key *count;      /* of its histogram, once it has been fed as a bucket */
	struct value shared;    /* its value in the shared group */
	cells_t shared_details; /* and its details there: normal, and all with the index 0 */

	/* Kernel counters: why it is not exact, if it is not; and whether any has run at all. */
	char *note;
	bool has_counted;
	struct key_times times; /* as of the latest sample */
};

struct keys {
	uint32_t limit;
	ARRAY(struct key *) all;   /* by index */
	ARRAY(struct key *) fixed; /* by slot, less SEGMENT_FIRST_FIXED_SLOT */
	struct index by_text;
	struct metric_table table;

	struct receipt receipt;
	struct receipt journal_receipt;
	enum drop_reason drop_reason; /* why the latest key was refused: a full map, or a quota */
};

void keys_init(struct keys *keys, uint32_t limit, struct account *account);
void keys_destroy(struct keys *keys);

static inline uint32_t keys_first_field_slot(const struct keys *keys)
{
	return SEGMENT_FIRST_FIXED_SLOT + keys->limit;
}

struct key *keys_find(const struct keys *keys, const char *text);
struct key *keys_find_slot(const struct keys *keys, uint32_t slot);

/* These two find or add; -ENOSPC means no room, for drop_reason. A user typed @text. */
int keys_admit_fixed(struct keys *keys, const char *text, struct key **key);

/*
 * Admits all the keys that a record of this series feeds, or none, and gives them by part. @bucket
 * is the record's, if the metric has buckets. -ENAMETOOLONG if the series cannot be spelled.
 */
int keys_admit_series(struct keys *keys, const struct metric *metric, const char *values,
		      struct key_part bucket, struct key *admitted[SERIES_PART_COUNT]);

/* For the journal: adds a key whatever the limit. -EBADMSG if there can be no such key. */
int keys_restore(struct keys *keys, const struct metric *metric, const char *values,
		 struct key_part part, struct key **key);

static inline const struct metric *key_metric(const struct key *key)
{
	return &key->series->owner->metric;
}

static inline const struct metric_kind_info *key_kind(const struct key *key)
{
	return &metric_kinds[key_metric(key)->kind];
}

/* What only add-value has lowered is no gauge in this sense. */
static inline bool key_outlives_clear(const struct key *key)
{
	return key_kind(key)->outlives_clear && key->series->owner->is_declared;
}

/* A counter that has no other series becomes a gauge. */
void key_note_fall(struct key *key);

void key_set_note(struct key *key, const char *note);
