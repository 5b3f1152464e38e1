/*
 * An arena gives out memory that is all freed at once, so that a tree of small objects needs no
 * destructor. Zero is empty.
 */
#pragma once

#include <stddef.h>

struct arena {
	struct arena_block *block;
};

#define AUTO_ARENA __attribute__((cleanup(arena_release))) struct arena

#define arena_new(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

/* These give NULL only when memory runs out. The first zeroes; the second adds a NUL. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_printf(struct arena *arena, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The bytes that it has taken from malloc. */
size_t arena_size(const struct arena *arena);

void arena_release(struct arena *arena);
