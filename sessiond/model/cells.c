#include "sessiond/model/cells.h"

#include <errno.h>
#include <stdlib.h>

void cells_clear(cells_t *cells)
{
	free(cells->items);
	*cells = (cells_t){ 0 };
}

void cells_move(cells_t *to, cells_t *from)
{
	free(to->items);
	*to = *from;
	*from = (cells_t){ 0 };
}

static int compare_places(const void *left, const void *right)
{
	const struct cell *a = left;
	const struct cell *b = right;

	return a->index != b->index ? COMPARE(a->index, b->index) : COMPARE(a->cpu, b->cpu);
}

static bool is_sorted(const cells_t *cells)
{
	for (size_t i = 1; i < cells->count; i++)
		if (compare_places(&cells->items[i - 1], &cells->items[i]) > 0)
			return false;
	return true;
}

void cells_normalize(cells_t *cells)
{
	size_t kept = 0;

	if (!is_sorted(cells))
		array_sort(cells, compare_places);
	for (size_t i = 0; i < cells->count;) {
		struct cell cell = cells->items[i++];

		while (i < cells->count && compare_places(&cell, &cells->items[i]) == 0)
			cell.sum = cell_merge(cell.cpu, cell.sum, cells->items[i++].sum);
		if (!wide_is_zero(cell.sum))
			cells->items[kept++] = cell;
	}
	cells->count = kept;
}

int cells_append_all(cells_t *to, const cells_t *from)
{
	if (!array_reserve(to, from->count))
		return -ENOMEM;
	for (size_t i = 0; i < from->count; i++)
		to->items[to->count++] = from->items[i];
	return 0;
}

void cells_keep(cells_t *cells, bool (*is_kept)(const struct cell *cell, const void *context),
		const void *context)
{
	size_t kept = 0;

	array_for_each (cell, cells)
		if (is_kept(cell, context))
			cells->items[kept++] = *cell;
	cells->count = kept;
}

void cells_advance(cells_t *slice, const cells_t *cells, uint32_t first, uint32_t count)
{
	if (!cells->items)
		return;

	size_t begin = slice->items ? slice->items - cells->items : 0;
	size_t end;

	while (begin < cells->count && cells->items[begin].index < first)
		begin++;
	for (end = begin; end < cells->count && cells->items[end].index - first < count;)
		end++;
	*slice = (cells_t){ cells->items + begin, end - begin, 0 };
}

cells_t cells_slice(const cells_t *cells, uint32_t first, uint32_t count)
{
	cells_t slice = { cells->items, 0, 0 };

	for (size_t left = cells->count; left > 1; left -= left / 2)
		if (slice.items[left / 2].index < first)
			slice.items += left / 2;
	cells_advance(&slice, cells, first, count);
	return slice;
}

bool cells_counts_differ(const cells_t *a, const cells_t *b)
{
	for (size_t i = 0, j = 0;; i++, j++) {
		while (i < a->count && cell_is_detail(a->items[i].cpu))
			i++;
		while (j < b->count && cell_is_detail(b->items[j].cpu))
			j++;
		if (i == a->count || j == b->count)
			return i < a->count || j < b->count;
		if (compare_places(&a->items[i], &b->items[j]) ||
		    !wide_is_zero(wide_subtract(a->items[i].sum, b->items[j].sum)))
			return true;
	}
}

int cells_subtract(cells_t *difference, const cells_t *now, const cells_t *baseline)
{
	size_t i = 0;
	size_t j = 0;

	if (!array_reserve(difference, now->count + baseline->count))
		return -ENOMEM;
	while (i < now->count || j < baseline->count) {
		int order = j == baseline->count ? -1 : 1;
		struct cell cell;

		if (i < now->count && j < baseline->count)
			order = compare_places(&now->items[i], &baseline->items[j]);
		if (order <= 0) {
			cell = now->items[i++];
		} else {
			cell = baseline->items[j];
			cell.sum = (struct wide){ 0 };
		}
		if (order >= 0)
			cell.sum = cell_subtract(cell.cpu, cell.sum, baseline->items[j++].sum);
		if (!wide_is_zero(cell.sum))
			difference->items[difference->count++] = cell;
	}
	return 0;
}

struct value value_narrow(struct value value, unsigned int bits)
{
	int64_t number = bits == 32 ? (int32_t)value.number : value.number;

	return (struct value){ number, value.overflow || number != value.number };
}

struct value cell_narrow(const struct cell *cell, unsigned int bits)
{
	return value_narrow((struct value){ cell->sum.value, cell->sum.wraps != 0 }, bits);
}

void value_add(struct value *total, struct value value)
{
	total->overflow |= __builtin_add_overflow(total->number, value.number, &total->number);
	total->overflow |= value.overflow;
}
