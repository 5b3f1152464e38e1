/*
 * A source keeps each series that it makes from fields as a record, with slots for its cells. Its
 * slot map says which of the channel's keys each of those slots feeds, so that a record is sent and
 * looked up just once. It is a cache: zero is empty, and what it lacks the consumer sends again.
 *
 * A record is dead if it feeds no key, because its series was evicted or refused. All that it has
 * counted is then in its source's baseline. If it counts again, it is met as a new one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "sessiond/model/key.h"

/* Where a slot's cells go. A column means the same in all of a channel's sources. */
enum column {
	COLUMN_UNKNOWN,

	/* The first and the second slot of a dead record. */
	COLUMN_DEAD,
	COLUMN_DEAD_AMOUNT,

	/* The same for one that the latest read refused. It is likely to count again. */
	COLUMN_REFUSED,
	COLUMN_REFUSED_AMOUNT,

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
	/* By slot, less the field area's first. Only slot_map_put() may change a column. */
	ARRAY(uint32_t) columns;
	ARRAY(uint32_t) schemas; /* the low half of the ID, for the first slot of a known record */
	enum slot_map_state state;

	size_t dead_count; /* of records */
	bool has_refusals;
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
	struct key_part bucket; /* with only its bounds */
	uint64_t schema;
	const uint8_t *labels;
	size_t labels_size;
	bool is_overflow;

	/* Spares those others the lookup, while the keys have had that many removals. */
	const struct keys *admitted_to;
	uint64_t removals;
	struct record_columns columns;
	enum drop_reason drop_reason; /* why it was last found to have no room */

	const struct keys *reckoned_for; /* so that its room in the journal is taken once */
};

/* The keys that a column feeds; NULL for none. */
struct column_keys {
	struct key *key;
	struct key *also;
};

/* Notes where the slots of @record go, of which the first is at @position. 0 or -ENOMEM. */
int slot_map_set(struct slot_map *slot_map, uint32_t position, const struct field_key *record,
		 struct record_columns columns);

/* For a position that it has. */
void slot_map_put(struct slot_map *slot_map, uint32_t position, uint32_t column);

/* Has the consumer send the refused records again, and with @all_dead the other dead ones too. */
void slot_map_review(struct slot_map *slot_map, bool all_dead);

/* After keys have left, as keys_remove_dismissed() says. The records that fed those are dead. */
void slot_map_move(struct slot_map *slot_map, const uint32_t *moved);

void slot_map_outdate_baseline(struct slot_map *slot_map);
void slot_map_forget(struct slot_map *slot_map);

static inline uint32_t slot_map_column(const struct slot_map *slot_map, const struct keys *keys,
				       uint32_t slot)
{
	uint32_t position = slot - keys_first_field_slot(keys);

	return position < slot_map->columns.count ? slot_map->columns.items[position]
						  : COLUMN_UNKNOWN;
}

/* Each key has two columns: one for itself alone, and the next, which feeds its count too. */
static inline uint32_t column_of(const struct key *key)
{
	return COLUMN_FIRST_KEY + 2 * key->index;
}

static inline uint32_t column_count(const struct keys *keys)
{
	return COLUMN_FIRST_KEY + 2 * (uint32_t)keys->all.count;
}

static inline struct column_keys column_keys(const struct keys *keys, uint32_t column)
{
	if (column < COLUMN_FIRST_KEY || column >= column_count(keys))
		return (struct column_keys){ 0 };

	struct key *key = keys->all.items[(column - COLUMN_FIRST_KEY) / 2];

	return (struct column_keys){ key,
				     (column - COLUMN_FIRST_KEY) % 2 ? key->series->count : NULL };
}
