#include "sessiond/reads/request.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/message.h"
#include "sessiond/model/group.h"

static Consumer__Reading *wire_baseline(struct arena *arena, const cells_t *cells)
{
	Consumer__Reading *wire = wire_new(arena, &consumer__reading__descriptor);

	if (!wire)
		return NULL;
	wire->slots = arena_new(arena, uint32_t, cells->count);
	wire->cpus = arena_new(arena, uint32_t, cells->count);
	wire->values = arena_new(arena, int64_t, cells->count);
	wire->wrapped = arena_new(arena, uint32_t, cells->count);
	wire->wraps = arena_new(arena, int64_t, cells->count);
	if (!wire->slots || !wire->cpus || !wire->values || !wire->wrapped || !wire->wraps)
		return NULL;
	array_for_each (cell, cells) {
		if (cell->sum.wraps) {
			wire->wrapped[wire->n_wrapped++] = wire->n_values;
			wire->wraps[wire->n_wraps++] = cell->sum.wraps;
		}
		wire->slots[wire->n_slots++] = cell->index;
		wire->cpus[wire->n_cpus++] = cell->cpu;
		wire->values[wire->n_values++] = cell->sum.value;
	}
	return wire;
}

static int add_slot_map(struct read_request *request, struct source *source,
			enum slot_map_state needed)
{
	const struct keys *keys = &source->channel->keys;
	struct slot_map *slot_map = &source->slot_map;

	slot_map_review(slot_map, keys);
	if (source->type != SOURCE_SEGMENT || slot_map->state >= needed)
		return 0;

	Consumer__SlotMap *wire = wire_new(&request->arena, &consumer__slot_map__descriptor);

	if (!wire || !array_append(&request->slot_maps, wire))
		return -ENOMEM;
	wire->source = source->id;
	wire->first_field_slot = keys_first_field_slot(keys);
	wire->n_columns = slot_map->columns.count;
	wire->columns = slot_map->columns.items;
	if (needed < SLOT_MAP_HAS_BASELINE)
		return 0;
	wire->bits = group_of(source)->bits;
	wire->baseline = wire_baseline(&request->arena, &source->baseline);
	return wire->baseline ? 0 : -ENOMEM;
}

int read_request_add_whole(struct read_request *request, struct source *source)
{
	if (!array_append(&request->whole, source->id))
		return -ENOMEM;
	return add_slot_map(request, source, SLOT_MAP_HAS_COLUMNS);
}

int read_request_add_slot_map(struct read_request *request, struct source *source)
{
	return add_slot_map(request, source,
			    source_can_be_summed(source) ? SLOT_MAP_HAS_BASELINE
							 : SLOT_MAP_HAS_COLUMNS);
}

bool source_can_be_summed(struct source *source)
{
	return source->type == SOURCE_SEGMENT && !source->ended && group_of(source)->bits;
}

static bool begin_sum(struct read_request *request, const struct channel *channel)
{
	struct sum_order order = { channel->id, request->summed.count, CONSUMER__SUM__INIT };

	order.wire.fixed_slot_count = SEGMENT_FIRST_FIXED_SLOT + channel->keys.fixed.count;
	order.wire.column_count = column_count(&channel->keys);
	return array_append(&request->sums, order);
}

int read_request_add_summed(struct read_request *request, struct source *source)
{
	size_t count = request->sums.count;
	bool has_begun = count && request->sums.items[count - 1].channel_id == source->channel->id;

	if ((!has_begun && !begin_sum(request, source->channel)) ||
	    !array_append(&request->summed, source->id))
		return -ENOMEM;
	request->sums.items[request->sums.count - 1].wire.n_sources++;
	return add_slot_map(request, source, SLOT_MAP_HAS_BASELINE);
}

Consumer__Read *read_request_wire(struct read_request *request)
{
	Consumer__Read *wire = wire_new(&request->arena, &consumer__read__descriptor);
	Consumer__Sum **sums = arena_new(&request->arena, Consumer__Sum *, request->sums.count);

	if (!wire || !sums)
		return NULL;
	wire->n_sources = request->whole.count;
	wire->sources = request->whole.items;
	wire->n_slot_maps = request->slot_maps.count;
	wire->slot_maps = request->slot_maps.items;
	wire->sums = sums;
	wire->key_budget = request->key_budget;
	wire->cell_limit = request->cell_limit;
	wire->only_keys = request->only_keys;
	array_for_each (order, &request->sums) {
		order->wire.sources = request->summed.items + order->first;
		sums[wire->n_sums++] = &order->wire;
	}
	return wire;
}

void read_request_confirm(const struct read_request *request, const struct registry *registry)
{
	array_for_each (slot_map, &request->slot_maps) {
		struct source *source = registry_find_source(registry, (*slot_map)->source);

		if (source)
			source->slot_map.state = (*slot_map)->baseline ? SLOT_MAP_HAS_BASELINE
								       : SLOT_MAP_HAS_COLUMNS;
	}
}

void read_request_destroy(struct read_request *request)
{
	free(request->whole.items);
	free(request->summed.items);
	free(request->sums.items);
	free(request->slot_maps.items);
	arena_release(&request->arena);
	*request = (struct read_request){ 0 };
}
