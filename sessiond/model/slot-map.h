/*
 * A source keeps each series that it makes from fields as a record, with slots for its cells. Its
 * slot map says which of the channel's keys each of those slots feeds, so that a record is sent and
 * looked up just once. It is a cache: zero is empty, and what it lacks the consumer sends again.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "sessiond/model/key.h"

/* Where a slot's cells go. A column means the same in all of a channel's sources. */
enum column {
	COLUMN_UNKNOWN,
	COLUMN_MAP_FULL, /* the events of a key that the channel has no room for */
	COLUMN_MAP_FULL_AMOUNT,
	COLUMN_IGNORED, /* the events of a key that counts their amounts */
	COLUMN_FIRST_KEY,
};

/* How much the consumer's copy can be relied on for. */
enum slot_map_state {
	SLOT_MAP_STALE,
	SLOT_MAP_HAS_COLUMNS,
	SLOT_MAP_HAS_BASELINE, /* and the columns */
};

struct slot_map {
	ARRAY(uint32_t) columns; /* by slot, less the field area's first */
	enum slot_map_state state;

	bool has_refusals;
	size_t refused_at; /* how many keys the channel had at the first */
};

/* Where a record's two slots go. */
struct record_columns {
	uint32_t events;
	uint32_t amount;
};

/* A record, as FieldKey in consumer.proto has it. Many sources may have made the same one. */
struct field_key {
	enum record_kind kind;
	const char *text;
	uint32_t name_length;
	int64_t lowest;
	int64_t highest;
	uint64_t schema;
	const uint8_t *labels;
	size_t labels_size;

	/* Spares those others the lookup. */
	const struct keys *admitted_to;
	struct record_columns columns;

	const struct keys *reckoned_for; /* so that its room in the journal is taken once */
};

/* The keys that a column feeds; NULL for none. */
struct column_keys {
	struct key *key;
	struct key *also;
};

/* Admits the record's keys to the channel if it has room, and notes where its slots go. */
int slot_map_learn(struct slot_map *slot_map, struct keys *keys, uint32_t slot,
		   struct field_key *record, bool is_kernel);

/* Forgets refusals that may no longer hold: the channel may since have got those very keys. */
void slot_map_review(struct slot_map *slot_map, const struct keys *keys);

void slot_map_outdate_baseline(struct slot_map *slot_map);
void slot_map_forget(struct slot_map *slot_map);

static inline uint32_t slot_map_column(const struct slot_map *slot_map, const struct keys *keys,
				       uint32_t slot)
{
	uint32_t position = slot - keys_first_field_slot(keys);

	return position < slot_map->columns.count ? slot_map->columns.items[position]
						  : COLUMN_UNKNOWN;
}

/* Each key has two columns: one for itself alone, and one that feeds its histogram's count too. */
static inline uint32_t column_count(const struct keys *keys)
{
	return COLUMN_FIRST_KEY + 2 * (uint32_t)keys->all.count;
}

static inline struct column_keys column_keys(const struct keys *keys, uint32_t column)
{
	if (column < COLUMN_FIRST_KEY || column >= column_count(keys))
		return (struct column_keys){ 0 };

	struct key *key = keys->all.items[(column - COLUMN_FIRST_KEY) / 2];

	return (struct column_keys){ key, (column - COLUMN_FIRST_KEY) % 2 ? key->count : NULL };
}
