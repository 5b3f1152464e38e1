#include "sessiond/model/slot-map.h"

#include <errno.h>

static bool begins_dead_record(uint32_t column)
{
	return column == COLUMN_DEAD || column == COLUMN_REFUSED;
}

void slot_map_put(struct slot_map *slot_map, uint32_t position, uint32_t column)
{
	uint32_t *old = &slot_map->columns.items[position];

	if (*old == column)
		return;
	slot_map->dead_count += begins_dead_record(column) - begins_dead_record(*old);
	slot_map->has_refusals |= column == COLUMN_REFUSED;
	slot_map->state = SLOT_MAP_STALE;
	*old = column;
}

int slot_map_set(struct slot_map *slot_map, uint32_t position, const struct field_key *record,
		 struct record_columns columns)
{
	size_t slot_count = record_slot_count(record->kind);

	while (slot_map->columns.count < position + slot_count) {
		if (!array_reserve(&slot_map->schemas, 1) ||
		    !array_append(&slot_map->columns, COLUMN_UNKNOWN))
			return -ENOMEM;
		slot_map->schemas.items[slot_map->schemas.count++] = 0;
	}
	slot_map->schemas.items[position] = (uint32_t)record->schema;
	slot_map_put(slot_map, position, columns.events);
	if (slot_count > 1)
		slot_map_put(slot_map, position + 1, columns.amount);
	return 0;
}

void slot_map_review(struct slot_map *slot_map, bool all_dead)
{
	uint32_t lowest = all_dead ? COLUMN_DEAD : COLUMN_REFUSED;

	if (all_dead ? !slot_map->dead_count : !slot_map->has_refusals)
		return;
	for (uint32_t i = 0; i < slot_map->columns.count; i++)
		if (slot_map->columns.items[i] >= lowest &&
		    slot_map->columns.items[i] <= COLUMN_REFUSED_AMOUNT)
			slot_map_put(slot_map, i, COLUMN_UNKNOWN);
	slot_map->has_refusals = false;
}

void slot_map_move(struct slot_map *slot_map, const uint32_t *moved)
{
	uint32_t before = COLUMN_UNKNOWN;

	for (uint32_t i = 0; i < slot_map->columns.count; i++) {
		uint32_t column = slot_map->columns.items[i];
		bool is_second = before == COLUMN_IGNORED ||
				 (before >= COLUMN_FIRST_KEY && (before - COLUMN_FIRST_KEY) % 2);

		before = column;
		if (column < COLUMN_FIRST_KEY)
			continue;

		uint32_t index = moved[(column - COLUMN_FIRST_KEY) / 2];

		/* A record dies whole, also if the key of only one of its slots has left. */
		if (is_second &&
		    (index == NO_POSITION || slot_map->columns.items[i - 1] == COLUMN_DEAD)) {
			slot_map_put(slot_map, i - 1, COLUMN_DEAD);
			slot_map_put(slot_map, i, COLUMN_DEAD_AMOUNT);
		} else if (index == NO_POSITION) {
			slot_map_put(slot_map, i, COLUMN_DEAD);
		} else {
			slot_map_put(slot_map, i,
				     COLUMN_FIRST_KEY + 2 * index +
					     (column - COLUMN_FIRST_KEY) % 2);
		}
	}
}

void slot_map_outdate_baseline(struct slot_map *slot_map)
{
	if (slot_map->state == SLOT_MAP_HAS_BASELINE)
		slot_map->state = SLOT_MAP_HAS_COLUMNS;
}

void slot_map_forget(struct slot_map *slot_map)
{
	free(slot_map->columns.items);
	free(slot_map->schemas.items);
	*slot_map = (struct slot_map){ 0 };
}
