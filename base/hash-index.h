/*
 * A hash index finds the positions of an array's items by their bytes, for arrays that are too long
 * for a tree (base/index.h). Users choose those bytes, so each index hashes with a secret of its
 * own, and nobody can choose ones that collide. Zero is empty.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_POSITION UINT32_MAX

struct hash_index {
	struct hash_entry *entries;
	size_t size; /* 0, or a power of two */
	size_t count;
	size_t used; /* also by those that have been removed */
	uint64_t secret[2];
};

/* One search, which gives every position that has a hash. The caller compares the items. */
struct hash_search {
	uint32_t hash;
	uint32_t next;
};

struct hash_search hash_index_search(const struct hash_index *index, const void *bytes,
				     size_t size);

/* NO_POSITION after the last. */
uint32_t hash_index_next(const struct hash_index *index, struct hash_search *search);

/* Room for one more; false if memory runs out. Adding then cannot fail. */
bool hash_index_reserve(struct hash_index *index);
void hash_index_add(struct hash_index *index, const void *bytes, size_t size, uint32_t position);

/* @moved has the new position for each old one, or NO_POSITION to remove it. */
void hash_index_move(struct hash_index *index, const uint32_t *moved);

void hash_index_destroy(struct hash_index *index);
