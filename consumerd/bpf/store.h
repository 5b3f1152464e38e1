/*
 * A tracer's store is the BPF maps that it keeps for as long as it lives, whatever its programs
 * are: its cells, its keys made from fields, and its tables of programs. layout.h says what is in
 * them.
 */
#pragma once

#include <stddef.h>

#include "consumerd/bpf/kernel.h"
#include "consumerd/bpf/layout.h"

struct store {
	uint32_t cpu_count;
	uint32_t max_key_count;
	uint32_t first_record_cell;
	uint32_t record_limit;
	uint32_t cells_per_cpu;

	int maps[MAP_COUNT];
	struct header *header;
	struct wide *cells;
};

/* It has no maps yet, and has to be released even if this fails with -EINVAL. */
int store_init(struct store *store, uint32_t cpu_count, uint32_t max_key_count);
void store_release(struct store *store);

/* The first makes the maps. The second is for maps that the caller has put in. */
int store_create(struct store *store, struct fault *fault);
int store_open(struct store *store);

static inline struct wide *store_cell(const struct store *store, uint32_t cell, uint32_t cpu)
{
	return &store->cells[(size_t)cpu * store->cells_per_cpu + cell];
}
