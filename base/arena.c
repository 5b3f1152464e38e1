#include "base/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_BLOCK_SIZE 1024
#define LARGEST_BLOCK_SIZE 65536

struct arena_block {
	struct arena_block *previous;
	size_t size;
	size_t used;
	_Alignas(8) char bytes[];
};

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
	struct arena_block *block = arena->block;

	if (__builtin_mul_overflow(count, size, &size) || size > SIZE_MAX / 2)
		return NULL;
	size = (size + 7) & ~(size_t)7;
	if (!block || size > block->size - block->used) {
		size_t room = block ? block->size * 2 : FIRST_BLOCK_SIZE;

		if (room > LARGEST_BLOCK_SIZE)
			room = LARGEST_BLOCK_SIZE;
		if (room < size)
			room = size;
		block = calloc(1, sizeof(*block) + room);
		if (!block)
			return NULL;
		block->previous = arena->block;
		block->size = room;
		arena->block = block;
	}
	block->used += size;
	return block->bytes + block->used - size;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
	void *copy = arena_alloc(arena, 1, size + 1);

	return copy && size ? memcpy(copy, data, size) : copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);

	va_end(arguments);
	if (length < 0)
		return NULL;
	char *copy = arena_copy(arena, text, length);

	free(text);
	return copy;
}

size_t arena_size(const struct arena *arena)
{
	size_t size = 0;

	for (const struct arena_block *block = arena->block; block; block = block->previous)
		size += sizeof(*block) + block->size;
	return size;
}

void arena_release(struct arena *arena)
{
	while (arena->block) {
		struct arena_block *block = arena->block;

		arena->block = block->previous;
		free(block);
	}
}
