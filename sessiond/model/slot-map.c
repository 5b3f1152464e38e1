#include "sessiond/model/slot-map.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "rules/field.h"

static uint32_t column_of(const struct key *key)
{
	return COLUMN_FIRST_KEY + 2 * key->index;
}

/* Each value takes a byte of a key besides its own, so those of a key that fits also fit here. */
#define VALUES_SIZE (LIMIT_KEY_LENGTH + sizeof("-9223372036854775808"))

/* Spells the values in an application's record; proto/segment.h has their form. */
static bool decode_identity(const struct schema *schema, const struct field_key *record,
			    char values[VALUES_SIZE])
{
	size_t label = 0;
	size_t size = 0;

	for (size_t offset = 0; label < schema->owner->metric.label_count; offset += 8) {
		enum field_type type = schema->label_types[label];
		uint64_t word;

		if (offset + sizeof(word) > record->labels_size || size > LIMIT_KEY_LENGTH)
			return false;
		memcpy(&word, record->labels + offset, sizeof(word));
		if (type == FIELD_SIGNED) {
			size += snprintf(values + size, VALUES_SIZE - size, "%" PRId64, word) + 1;
		} else if (type == FIELD_UNSIGNED) {
			size += snprintf(values + size, VALUES_SIZE - size, "%" PRIu64, word) + 1;
		} else {
			for (int i = 0; i < 8 && (values[size++] = (char)word); i++)
				word >>= 8;
		}
		label += !values[size - 1];
	}
	return true;
}

/* The consumer has spelled a tracer's values, since only it knows how they read. */
static const char *find_values(const struct schema *schema, const struct field_key *record,
			       bool is_kernel, char buffer[VALUES_SIZE])
{
	const struct metric *metric = &schema->owner->metric;

	if (metric_has_part(metric, PART_BUCKET) != (record->kind == RECORD_BUCKET))
		return NULL;
	if (!is_kernel)
		return decode_identity(schema, record, buffer) ? buffer : NULL;
	if (label_values_measure(metric->label_count, record->labels, record->labels_size) ==
	    SIZE_MAX)
		return NULL;
	return metric->label_count ? (const char *)record->labels : "";
}

/*
 * A record also spells its own key. That is all there is to go by if its schema is not in the
 * table: for want of room, or because it is from a state journal of version 1, which had none.
 */
static int admit_undeclared(struct keys *keys, const struct field_key *record,
			    struct key_part bucket, struct key **admitted)
{
	struct parsed_key parsed;

	key_parse_named(&parsed, record->text, record->name_length);
	parsed.metric.kind = record->kind == RECORD_BUCKET ? METRIC_HISTOGRAM : METRIC_COUNTER;

	int err = keys_admit_series(keys, &parsed.metric, parsed.values, bucket, admitted);

	if (!err && record->kind == RECORD_AMOUNT && record->lowest < 0)
		key_note_fall(admitted[PART_VALUE]);
	return err;
}

/* A series' keys join together or not at all, so they always agree. @columns stay if it fails. */
static int admit_record(struct keys *keys, const struct field_key *record, bool is_kernel,
			struct record_columns *columns)
{
	const struct schema *schema = metric_table_find_schema(&keys->table, record->schema);
	struct key_part bucket = { PART_BUCKET, record->lowest, record->highest };
	struct key *parts[SERIES_PART_COUNT];
	char buffer[VALUES_SIZE];
	const char *values = schema ? find_values(schema, record, is_kernel, buffer) : NULL;
	int err = values ? keys_admit_series(keys, &schema->owner->metric, values, bucket, parts)
			 : -ENAMETOOLONG;

	if (err == -ENAMETOOLONG)
		err = admit_undeclared(keys, record, bucket, parts);
	if (err)
		return err;
	columns->amount = column_of(parts[PART_SUM] ?: parts[PART_VALUE]);
	if (parts[PART_BUCKET]) {
		parts[PART_BUCKET]->count = parts[PART_COUNT];
		columns->events = column_of(parts[PART_BUCKET]) + 1;
	} else {
		columns->events = record->kind == RECORD_EVENTS ? columns->amount : COLUMN_IGNORED;
	}
	return 0;
}

static bool extend(struct slot_map *slot_map, size_t count)
{
	while (slot_map->columns.count < count)
		if (!array_append(&slot_map->columns, COLUMN_UNKNOWN))
			return false;
	return true;
}

static int find_columns(struct keys *keys, struct field_key *record, bool is_kernel)
{
	if (record->admitted_to == keys)
		return 0;
	record->columns = (struct record_columns){ COLUMN_MAP_FULL, COLUMN_MAP_FULL_AMOUNT };

	int err = admit_record(keys, record, is_kernel, &record->columns);

	record->admitted_to = err ? NULL : keys;
	return err;
}

int slot_map_learn(struct slot_map *slot_map, struct keys *keys, uint32_t slot,
		   struct field_key *record, bool is_kernel)
{
	size_t position = slot - keys_first_field_slot(keys);

	if (slot < keys_first_field_slot(keys))
		return -EPROTO;
	if (!extend(slot_map, position + record_slot_count(record->kind)))
		return -ENOMEM;

	int err = find_columns(keys, record, is_kernel);

	if (err && err != -ENOSPC)
		return err;
	if (err && !slot_map->has_refusals) {
		slot_map->has_refusals = true;
		slot_map->refused_at = keys->all.count;
	}
	slot_map->columns.items[position] = record->columns.events;
	if (record->kind != RECORD_EVENTS)
		slot_map->columns.items[position + 1] = record->columns.amount;
	slot_map->state = SLOT_MAP_STALE;
	return 0;
}

void slot_map_review(struct slot_map *slot_map, const struct keys *keys)
{
	if (!slot_map->has_refusals ||
	    (slot_map->refused_at == keys->all.count && keys->drop_reason == DROP_MAP_FULL))
		return;
	array_for_each (column, &slot_map->columns)
		if (*column == COLUMN_MAP_FULL || *column == COLUMN_MAP_FULL_AMOUNT)
			*column = COLUMN_UNKNOWN;
	slot_map->has_refusals = false;
	slot_map->state = SLOT_MAP_STALE;
}

void slot_map_outdate_baseline(struct slot_map *slot_map)
{
	if (slot_map->state == SLOT_MAP_HAS_BASELINE)
		slot_map->state = SLOT_MAP_HAS_COLUMNS;
}

void slot_map_forget(struct slot_map *slot_map)
{
	free(slot_map->columns.items);
	*slot_map = (struct slot_map){ 0 };
}
