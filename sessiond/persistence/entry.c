#include "sessiond/persistence/entry.h"

#include <errno.h>

#include "proto/message.h"

void *entry_append(struct arena *arena, const ProtobufCMessageDescriptor *descriptor, void *list,
		   size_t *count)
{
	void *message = wire_new(arena, descriptor);
	void **items;

	memcpy(&items, list, sizeof(items));
	/* It is full at each power of two. */
	if (!(*count & (*count - 1))) {
		void **grown = arena_new(arena, void *, *count ? 2 * *count : 1);

		if (!grown)
			return NULL;
		items = *count ? memcpy(grown, items, *count * sizeof(*items)) : grown;
		memcpy(list, &items, sizeof(items));
	}
	if (message)
		items[(*count)++] = message;
	return message;
}

int entry_pack(struct arena *arena, const ProtobufCMessage *message, ProtobufCBinaryData *bytes)
{
	bytes->data = arena_new(arena, uint8_t, protobuf_c_message_get_packed_size(message));
	if (!bytes->data)
		return -ENOMEM;
	bytes->len = protobuf_c_message_pack(message, bytes->data);
	return 0;
}

int entry_save_cells(struct arena *arena, const cells_t *cells, Journal__Cells **saved)
{
	if (!cells->count)
		return 0;

	Journal__Cells *to = wire_new(arena, &journal__cells__descriptor);

	if (!to)
		return -ENOMEM;
	to->indices = arena_new(arena, uint32_t, cells->count);
	to->cpus = arena_new(arena, uint32_t, cells->count);
	to->values = arena_new(arena, int64_t, cells->count);
	to->wraps = arena_new(arena, int64_t, cells->count);
	if (!to->indices || !to->cpus || !to->values || !to->wraps)
		return -ENOMEM;
	array_for_each (cell, cells) {
		to->indices[to->n_indices++] = cell->index;
		to->cpus[to->n_cpus++] = cell->cpu;
		to->values[to->n_values++] = cell->sum.value;
		to->wraps[to->n_wraps++] = cell->sum.wraps;
	}
	*saved = to;
	return 0;
}

int entry_restore_cells(const Journal__Cells *saved, uint64_t index_limit, cells_t *cells)
{
	AUTO_CELLS restored = { 0 };
	size_t count = saved ? saved->n_values : 0;

	if (saved &&
	    (saved->n_indices != count || saved->n_cpus != count || saved->n_wraps != count))
		return -EBADMSG;
	if (!array_reserve(&restored, count))
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (saved->indices[i] >= index_limit)
			return -EBADMSG;
		restored.items[restored.count++] = (struct cell){
			saved->indices[i],
			saved->cpus[i],
			{ .value = saved->values[i], .wraps = saved->wraps[i] },
		};
	}
	cells_normalize(&restored);
	cells_move(cells, &restored);
	return 0;
}
