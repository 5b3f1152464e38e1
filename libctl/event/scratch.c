#include "libctl/event/scratch.h"

#include <stdint.h>
#include <sys/mman.h>

#define CHUNK_SIZE ((size_t)256 * 1024)

struct scratch_chunk {
	struct scratch_chunk *previous;
	size_t size;
	size_t used;
	_Alignas(8) char bytes[];
};

void *scratch_alloc(struct scratch *scratch, size_t size)
{
	struct scratch_chunk *chunk = scratch->chunk;

	if (size > SIZE_MAX / 2)
		return NULL;
	size = (size + 7) & ~(size_t)7;
	if (!chunk || size > chunk->size - sizeof(*chunk) - chunk->used) {
		chunk = mmap(NULL, size + CHUNK_SIZE, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (chunk == MAP_FAILED)
			return NULL;
		chunk->previous = scratch->chunk;
		chunk->size = size + CHUNK_SIZE;
		scratch->chunk = chunk;
	}
	chunk->used += size;
	return chunk->bytes + chunk->used - size;
}

void scratch_release(struct scratch *scratch)
{
	while (scratch->chunk) {
		struct scratch_chunk *chunk = scratch->chunk;

		scratch->chunk = chunk->previous;
		munmap(chunk, chunk->size);
	}
}
