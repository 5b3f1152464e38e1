/* A link keeps one program attached to one point of the kernel, for as long as it is open. */
#pragma once

#include <stdbool.h>

#include "consumerd/bpf/store.h"

/* The program's, which has its misses, and the link's own. */
#define DESCRIPTORS_PER_LINK 2

struct link {
	uint64_t hook;  /* stands for the events or the scope that it serves */
	uint64_t point; /* stands for where it is attached */
	uint32_t index; /* in the header, and in its map of jumps */
	uint32_t jumps; /* an enum store_map; MAP_COUNT if its program is not a dispatcher */
	int program;
	int fd;
	bool is_wanted;
};

/* Zero is empty. */
struct links {
	struct link *items;
	size_t count;
};

/* Slow. It only closes them, so copies of their descriptors keep them counting. */
void links_release(struct links *links);

/* Takes the link's descriptors, even if it fails. */
int links_add(struct links *links, struct link link);

void links_want(struct links *links, uint64_t hook);
struct link *links_find(const struct links *links, uint64_t hook, uint64_t point);

/* One that is free, and has been for as long as can be: a retired link may still be open. */
uint32_t links_take_index(const struct links *links, struct store *store);

/* Counts among the drops the events for which the kernel did not run a program. */
void links_count_misses(const struct links *links, struct store *store);

/* Stops those that are not wanted from counting, and moves them to @retired to be closed. */
void links_retire(struct links *links, struct store *store, struct links *retired);
