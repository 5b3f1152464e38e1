/*
 * A mapping is a segment, the shared memory that events are counted in, as this process has mapped
 * it. Children do not inherit mappings.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/segment.h"

/* Room for the groups of two users, since a process may change its UID. */
#define MAPPINGS_MAX 512

struct mapping {
	uint64_t group_id;
	char *base;
	uint32_t max_key_count;
	struct segment_layout layout;
};

struct mappings {
	size_t count;
	struct mapping entries[MAPPINGS_MAX];
};

/* Entries move when one is retired. */
struct mapping *mappings_find(struct mappings *mappings, uint64_t group_id);
int mappings_add(struct mappings *mappings, uint64_t group_id, int fd, uint32_t cpu_count,
		 uint32_t max_key_count);

/* Lets go of the memory but not of its addresses, which a thread may be about to add to. */
void mappings_retire(struct mappings *mappings, struct mapping *mapping);

void mappings_share_with_children(const struct mappings *mappings);

/*
 * Gives memory back while a thread may still be about to use it.
 *
 * The range reads as zeros and takes writes from then on, with no moment between; if that fails, it
 * stays as it was. All such ranges are alike, so the kernel merges neighbours, and a process does
 * not run out of mappings however many it has abandoned.
 */
void abandon_memory(void *start, size_t size);
