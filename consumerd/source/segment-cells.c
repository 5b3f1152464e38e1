/*
 * Reads the cells of a segment. A plane is an array of rows, by block and then CPU, and a reading
 * is sorted by slot and then CPU. So the touched rows of one block are gathered from all planes,
 * and then given out column by column.
 */
#include "consumerd/source/grow.h"
#include "consumerd/source/segment-view.h"

#define NO_ROW UINT64_MAX

struct row {
	uint32_t cpu;
	struct wide cells[SEGMENT_ROW_SLOTS];
};

/* A place among the rows of one plane that are not in holes. */
struct cursor {
	uint64_t plane_offset;
	uint64_t row;        /* NO_ROW after the last */
	uint64_t extent_end; /* a row number too */
};

struct sweep {
	const struct segment_view *view;
	struct cursor cursors[PLANE_COUNT];
	struct row *rows; /* those of the current block that are not all 0 */
	size_t row_count;
	size_t next_key; /* the keys before it end before the current slot */
};

/* Moves to the first touched row from @row on. */
static void cursor_seek(struct cursor *cursor, const struct segment_view *view, uint64_t row)
{
	const struct segment_layout *layout = view->layout;

	if (row >= cursor->extent_end) {
		uint64_t offset = cursor->plane_offset + (row << SEGMENT_ROW_SHIFT);
		const struct extent *extent = extents_from(view->extents, offset);

		if (!extent) {
			cursor->row = NO_ROW;
			return;
		}
		if (extent->start > offset)
			row = (extent->start - cursor->plane_offset) >> SEGMENT_ROW_SHIFT;
		cursor->extent_end = (extent->end - cursor->plane_offset) >> SEGMENT_ROW_SHIFT;
	}
	uint64_t row_count = (uint64_t)layout->slot_count / SEGMENT_ROW_SLOTS * layout->cpu_count;

	cursor->row = row < row_count ? row : NO_ROW;
}

static uint64_t next_row(const struct sweep *sweep)
{
	uint64_t lowest = NO_ROW;

	for (size_t plane = 0; plane < PLANE_COUNT; plane++) {
		if (sweep->cursors[plane].row < lowest)
			lowest = sweep->cursors[plane].row;
	}
	return lowest;
}

/* False if the plane has only zeroes in that row. */
static bool add_plane(struct row *row, const struct sweep *sweep, enum segment_plane plane)
{
	const struct cursor *cursor = &sweep->cursors[plane];
	const int64_t *cells = (const int64_t *)(sweep->view->memory + cursor->plane_offset +
						 (cursor->row << SEGMENT_ROW_SHIFT));
	bool any = false;

	for (size_t i = 0; i < SEGMENT_ROW_SLOTS; i++) {
		int64_t cell = __atomic_load_n(&cells[i], __ATOMIC_RELAXED);

		if (!cell)
			continue;
		row->cells[i] = wide_add(row->cells[i], plane == PLANE_WRAPS
								? (struct wide){ .wraps = cell }
								: (struct wide){ .value = cell });
		any = true;
	}
	return any;
}

static int gather_block(struct sweep *sweep, uint64_t block)
{
	uint32_t cpu_count = sweep->view->layout->cpu_count;
	uint64_t first = block * cpu_count;

	sweep->row_count = 0;
	for (uint64_t number = next_row(sweep); number < first + cpu_count;
	     number = next_row(sweep)) {
		if (GROW(sweep->rows, sweep->row_count, sweep->row_count + 1))
			return -ENOMEM;
		struct row *row = &sweep->rows[sweep->row_count];
		bool any = false;

		*row = (struct row){ .cpu = (uint32_t)(number - first) };
		for (enum segment_plane plane = 0; plane < PLANE_COUNT; plane++) {
			if (sweep->cursors[plane].row != number)
				continue;
			any |= add_plane(row, sweep, plane);
			cursor_seek(&sweep->cursors[plane], sweep->view, number + 1);
		}
		sweep->row_count += any;
	}
	return 0;
}

/* Whether @slot means anything: one of the field area needs its key. Ask in ascending order. */
static bool is_named(struct sweep *sweep, const Consumer__Reading *reading, uint32_t slot)
{
	if (slot < sweep->view->layout->first_field_slot)
		return true;
	for (; sweep->next_key < reading->n_keys; sweep->next_key++) {
		const Consumer__FieldKey *key = reading->keys[sweep->next_key];

		if (slot < key->slot + record_slot_count(key->kind))
			return slot >= key->slot;
	}
	return false;
}

static int emit_block(struct sweep *sweep, uint64_t block, Consumer__Reading *reading)
{
	for (uint32_t column = 0; column < SEGMENT_ROW_SLOTS && sweep->row_count; column++) {
		uint32_t slot = (uint32_t)block * SEGMENT_ROW_SLOTS + column;

		if (!is_named(sweep, reading, slot))
			continue;
		for (size_t i = 0; i < sweep->row_count; i++) {
			const struct row *row = &sweep->rows[i];

			if (reading_add_cell(reading, slot, row->cpu, row->cells[column]))
				return -ENOMEM;
		}
	}
	return 0;
}

int segment_view_read_cells(const struct segment_view *view, Consumer__Reading *reading)
{
	struct sweep sweep = { .view = view };
	int err = 0;

	for (enum segment_plane plane = 0; plane < PLANE_COUNT; plane++) {
		sweep.cursors[plane].plane_offset = segment_cell_offset(view->layout, plane, 0, 0);
		cursor_seek(&sweep.cursors[plane], view, 0);
	}
	while (!err && next_row(&sweep) != NO_ROW) {
		uint64_t block = next_row(&sweep) / view->layout->cpu_count;

		err = gather_block(&sweep, block);
		if (!err)
			err = emit_block(&sweep, block, reading);
	}
	free(sweep.rows);
	return err;
}
