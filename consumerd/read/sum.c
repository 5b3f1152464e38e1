#include "consumerd/read/sum.h"

#include <errno.h>

#include "base/array.h"
#include "base/scoped.h"
#include "consumerd/source/source.h"

#define NO_RANK UINT64_MAX

struct sum {
	const Consumer__Sum *order;
	size_t place_count;
	struct wide *totals[2]; /* by Consumer__Sign, and then by place */

	/* Room for one reading's terms, if it has a baseline. */
	ARRAY(uint32_t) slots;
	ARRAY(int64_t) values;
};

/* What cells have counted since their baseline: two parallel arrays, ascending by slot. */
struct terms {
	const uint32_t *slots;
	const int64_t *values;
	size_t count;
};

DEFINE_AUTO(sum, sum_free)

struct sum *sum_new(const Consumer__Sum *order)
{
	AUTO(sum) sum = calloc(1, sizeof(*sum));

	if (!sum)
		return NULL;
	sum->order = order;
	sum->place_count = (size_t)order->fixed_slot_count + order->column_count;
	for (size_t sign = 0; sign < ARRAY_LENGTH(sum->totals); sign++) {
		sum->totals[sign] = calloc(sum->place_count + 1, sizeof(struct wide));
		if (!sum->totals[sign])
			return NULL;
	}
	return TAKE(sum);
}

void sum_free(struct sum *sum)
{
	for (size_t sign = 0; sign < ARRAY_LENGTH(sum->totals); sign++)
		free(sum->totals[sign]);
	free(sum->slots.items);
	free(sum->values.items);
	free(sum);
}

/* Cells are in ascending order of this. */
static uint64_t rank_of(const Consumer__Reading *reading, size_t position)
{
	return position < reading->n_values
		       ? (uint64_t)reading->slots[position] << 32 | reading->cpus[position]
		       : NO_RANK;
}

/* False if a difference leaves the range of int64_t, or memory runs out. */
static bool subtract(struct sum *sum, const Consumer__Reading *now,
		     const Consumer__Reading *baseline, struct terms *terms)
{
	size_t most = now->n_values + baseline->n_values;
	size_t count = 0;

	if (!array_reserve(&sum->slots, most) || !array_reserve(&sum->values, most))
		return false;
	for (size_t i = 0, j = 0; i < now->n_values || j < baseline->n_values; count++) {
		uint64_t now_rank = rank_of(now, i);
		uint64_t baseline_rank = rank_of(baseline, j);
		int64_t value = now_rank <= baseline_rank ? now->values[i++] : 0;
		int64_t zero = baseline_rank <= now_rank ? baseline->values[j++] : 0;

		sum->slots.items[count] =
			(now_rank < baseline_rank ? now_rank : baseline_rank) >> 32;
		if (__builtin_sub_overflow(value, zero, &sum->values.items[count]))
			return false;
	}
	*terms = (struct terms){ sum->slots.items, sum->values.items, count };
	return true;
}

/*
 * Whether every term has a place, and every key's value on every CPU fits the source's width. A key
 * has one fixed slot at most, but any number of slots in the field area may feed it too.
 */
static bool can_be_summed(const Consumer__Sum *order, const Consumer__SlotMap *slot_map,
			  struct terms terms)
{
	uint64_t limit = slot_map->bits == 32 ? INT32_MAX : INT64_MAX;
	uint64_t bound = 0;

	for (size_t i = 0; i < terms.count && bound <= limit; i++) {
		int64_t value = terms.values[i];
		uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;

		if (terms.slots[i] < order->fixed_slot_count) {
			bound = magnitude > bound ? magnitude : bound;
			continue;
		}

		uint32_t column = slot_map_column(slot_map, terms.slots[i]);

		if (!column || column >= order->column_count)
			return false;
		bound += magnitude;
	}
	return bound <= limit;
}

/* They have to pass can_be_summed(). */
static void add_terms(struct sum *sum, const Consumer__SlotMap *slot_map, struct terms terms)
{
	size_t fixed_slot_count = sum->order->fixed_slot_count;
	const uint32_t *columns = slot_map->columns;
	uint32_t first_field_slot = slot_map->first_field_slot;

	for (size_t i = 0; i < terms.count; i++) {
		uint32_t slot = terms.slots[i];
		size_t place = slot < fixed_slot_count
				       ? slot
				       : fixed_slot_count + columns[slot - first_field_slot];
		Consumer__Sign sign = terms.values[i] < 0 ? CONSUMER__SIGN__SIGN_NEGATIVE
							  : CONSUMER__SIGN__SIGN_POSITIVE;
		struct wide *total = &sum->totals[sign][place];

		*total = wide_add(*total, (struct wide){ .value = terms.values[i] });
	}
}

bool sum_add(struct sum *sum, const Consumer__SlotMap *slot_map, const Consumer__Reading *reading)
{
	const Consumer__Reading *baseline = slot_map ? slot_map->baseline : NULL;
	struct terms terms = { reading->slots, reading->values, reading->n_values };

	if (!baseline || baseline->n_wraps || reading->n_wraps || reading->n_keys ||
	    reading->corrupt || reading->error)
		return false;
	if (baseline->n_values && !subtract(sum, reading, baseline, &terms))
		return false;
	if (!can_be_summed(sum->order, slot_map, terms))
		return false;
	add_terms(sum, slot_map, terms);
	return true;
}

int sum_write(const struct sum *sum, Consumer__Reading *totals)
{
	for (size_t place = 0; place < sum->place_count; place++)
		for (uint32_t sign = 0; sign < ARRAY_LENGTH(sum->totals); sign++)
			if (reading_add_cell(totals, place, sign, sum->totals[sign][place]))
				return -ENOMEM;
	return 0;
}
