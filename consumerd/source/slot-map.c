#include "consumerd/source/slot-map.h"

#include "base/scoped.h"

static bool is_well_formed(const Consumer__SlotMap *slot_map)
{
	const Consumer__Reading *baseline = slot_map->baseline;

	return !baseline ||
	       ((slot_map->bits == 32 || slot_map->bits == 64) &&
		baseline->n_slots == baseline->n_values && baseline->n_cpus == baseline->n_values);
}

Consumer__SlotMap *slot_map_copy(const Consumer__SlotMap *slot_map)
{
	if (!is_well_formed(slot_map))
		return NULL;

	AUTO_FREE uint8_t *packed = malloc(consumer__slot_map__get_packed_size(slot_map) + 1);

	return packed ? consumer__slot_map__unpack(NULL, consumer__slot_map__pack(slot_map, packed),
						   packed)
		      : NULL;
}

void slot_map_free(Consumer__SlotMap *slot_map)
{
	if (slot_map)
		consumer__slot_map__free_unpacked(slot_map, NULL);
}
