/*
 * The pool is the BPF map that holds a tracer's series and records, in two areas; layout.h says
 * how. This is the consumer's side of it: how large it is, and how an area is walked, filled and
 * wiped. Programs may be adding to an area meanwhile, except to one that is being wiped.
 */
#pragma once

#include <stddef.h>

#include "consumerd/bpf/layout.h"

struct pool {
	uint32_t cpu_count;
	uint32_t root_bits; /* there are as many roots of records as of series */
	union usage limits[RANK_COUNT];

	/* In blocks. The offsets are from the start of an area. */
	uint32_t record_roots_offset;
	uint32_t heap_offset;
	uint32_t stripes_offset;
	uint32_t stripe_size;
	uint32_t area_size;

	int map;
	struct control *control; /* the start of its memory */
};

/* It has no map yet. -ENOMEM if no map could be as large. */
int pool_init(struct pool *pool, uint32_t cpu_count, uint32_t key_count);
void pool_release(struct pool *pool);

/* Makes the map, unless the caller has put one in. */
int pool_open(struct pool *pool);

static inline void *pool_at(const struct pool *pool, uint32_t position)
{
	return (char *)pool->control + (size_t)position * BLOCK_SIZE;
}

/* The position of the area that @epoch counts in. */
static inline uint32_t pool_area(const struct pool *pool, uint64_t epoch)
{
	return FIRST_AREA + (epoch & 1) * pool->area_size;
}

static inline struct record_cell *pool_cell(const struct pool *pool, const struct node *record,
					    uint32_t cpu)
{
	return pool_at(pool, record->cell + cpu * pool->stripe_size);
}

/* These stop at the first visit that gives an error. Heads are visited too. */
typedef int node_visitor(struct node *node, void *context);
int pool_visit_series(const struct pool *pool, uint64_t epoch, node_visitor *visit, void *context);
int pool_visit_records(const struct pool *pool, uint64_t epoch, node_visitor *visit, void *context);

uint64_t pool_schema_id(const struct pool *pool, const struct node *series);

/* Gives @identity, filled, or NULL for a head. */
const uint8_t *pool_identity(const struct node *series, uint8_t identity[WIDE_IDENTITY_SIZE]);

/* Has @epoch's area keep room for @series, of either area, as far as it can. */
void pool_keep_series(const struct pool *pool, const struct node *series, uint64_t epoch);

/* Whether half of the room for new series is gone. */
bool pool_is_short(const struct pool *pool, uint64_t epoch);

/* If it is cut short, doing it again finishes it. */
void pool_wipe(const struct pool *pool, uint64_t epoch);
