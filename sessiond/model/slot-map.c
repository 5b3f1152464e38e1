#include "sessiond/model/slot-map.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/scoped.h"

static uint32_t column_of(const struct key *key)
{
	return COLUMN_FIRST_KEY + 2 * key->index;
}

static void name_bucket(char *text, size_t size, const struct field_key *bucket)
{
	char lowest[24] = "";
	char highest[24] = "";

	if (bucket->lowest != INT64_MIN)
		snprintf(lowest, sizeof(lowest), "%" PRId64, bucket->lowest);
	if (bucket->highest != INT64_MAX)
		snprintf(highest, sizeof(highest), "%" PRId64, bucket->highest);
	if (*lowest && bucket->lowest == bucket->highest)
		snprintf(text, size, "%s[%s]", bucket->text, lowest);
	else
		snprintf(text, size, "%s[%s..%s]", bucket->text, lowest, highest);
}

/* A bucket joins with its histogram's count and sum or not at all, so the three always agree. */
static int admit_bucket(struct keys *keys, const struct field_key *record, struct key_form form,
			struct record_columns *columns)
{
	char texts[3][KEY_TEXT_MAX + 8];
	struct key_form forms[3] = { form, form, form };
	struct key *found[3];

	snprintf(texts[0], sizeof(texts[0]), "%s[count]", record->text);
	snprintf(texts[1], sizeof(texts[1]), "%s[sum]", record->text);
	name_bucket(texts[2], sizeof(texts[2]), record);
	for (size_t i = 0; i < ARRAY_LENGTH(forms); i++)
		forms[i].text = texts[i];
	forms[0].kind = KEY_HISTOGRAM_COUNT;
	forms[1].kind = KEY_HISTOGRAM_SUM;
	forms[2].kind = KEY_HISTOGRAM_BUCKET;
	forms[2].lowest = record->lowest;
	forms[2].highest = record->highest;

	int err = keys_admit_from_fields(keys, forms, ARRAY_LENGTH(forms), found);

	if (err)
		return err;
	found[2]->count = found[0];
	*columns = (struct record_columns){ column_of(found[2]) + 1, column_of(found[1]) };
	return 0;
}

/* Leaves @columns alone if it fails. */
static int admit_record(struct keys *keys, const struct field_key *record,
			struct record_columns *columns)
{
	struct key_form form = { .text = record->text,
				 .name_length = record->name_length,
				 .series_length = strlen(record->text) };
	struct key *key;

	if (record->kind == RECORD_BUCKET)
		return admit_bucket(keys, record, form, columns);

	int err = keys_admit_from_fields(keys, &form, 1, &key);

	if (err)
		return err;
	if (record->kind == RECORD_EVENTS) {
		columns->events = column_of(key);
	} else {
		*columns = (struct record_columns){ COLUMN_IGNORED, column_of(key) };
		key->can_fall |= record->lowest < 0;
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

static int find_columns(struct keys *keys, struct field_key *record)
{
	if (record->admitted_to == keys)
		return 0;
	record->columns = (struct record_columns){ COLUMN_MAP_FULL, COLUMN_MAP_FULL_AMOUNT };

	int err = admit_record(keys, record, &record->columns);

	record->admitted_to = err ? NULL : keys;
	return err;
}

int slot_map_learn(struct slot_map *slot_map, struct keys *keys, uint32_t slot,
		   struct field_key *record)
{
	size_t position = slot - keys_first_field_slot(keys);

	if (slot < keys_first_field_slot(keys))
		return -EPROTO;
	if (!extend(slot_map, position + record_slot_count(record->kind)))
		return -ENOMEM;

	int err = find_columns(keys, record);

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
