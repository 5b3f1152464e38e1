/*
 * What sessiond has said about a source; see SlotMap in consumer.proto. It only ever saves work: a
 * source without one is read whole, with all its keys.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/consumer.pb-c.h"

/* A copy that outlives the request. NULL if it is malformed, or memory runs out. */
Consumer__SlotMap *slot_map_copy(const Consumer__SlotMap *slot_map);
void slot_map_free(Consumer__SlotMap *slot_map);

/* 0 unless sessiond knows the key of that slot of the field area. @slot_map may be NULL. */
static inline uint32_t slot_map_column(const Consumer__SlotMap *slot_map, uint32_t slot)
{
	if (!slot_map || slot - slot_map->first_field_slot >= slot_map->n_columns)
		return 0;
	return slot_map->columns[slot - slot_map->first_field_slot];
}
