/*
 * Reads a store. The kernel runs no tracing program on a CPU that is inside a call on a map, so
 * cells are read through memory, and the hash maps only when there are new records.
 */
#pragma once

#include "consumerd/bpf/schema.h"
#include "consumerd/bpf/store.h"

/* Those that have been found in the hash maps. Zero is empty. */
struct records {
	ARRAY(struct record); /* by number */
	uint64_t settled;     /* the header's, when they were last complete */
};

void records_release(struct records *records);

int records_find_new(struct records *records, const struct store *store, struct schemas *schemas);

/* As a segment with the same keys and values would read. */
int records_read(struct records *records, const struct store *store, struct schemas *schemas,
		 Consumer__Reading *reading);
