#include "libctl/event/plan-store.h"

#include <sys/mman.h>

/* What one page table maps, with pages of 4 KiB. */
#define BLOCK_SIZE ((size_t)2 << 20)

static char *reserve_block(void)
{
	char *start = mmap(NULL, 2 * BLOCK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED)
		return NULL;

	size_t before = BLOCK_SIZE - (uintptr_t)start % BLOCK_SIZE;

	munmap(start, before);
	if (before < BLOCK_SIZE)
		munmap(start + before + BLOCK_SIZE, BLOCK_SIZE - before);
	return start + before;
}

char *plan_store_place(struct plan_store *store, size_t size)
{
	if (!store->has_displaced || size > BLOCK_SIZE / 4)
		return NULL;
	size = (size + TALLY_PAGE_SIZE_ - 1) & -(size_t)TALLY_PAGE_SIZE_;
	if (!store->block || store->block_used + size > BLOCK_SIZE) {
		store->block = reserve_block();
		store->block_used = 0;
	}
	store->block_used += size;
	return store->block ? store->block + store->block_used - size : NULL;
}

/* Big plans are kept in smaller numbers. */
#define BYTES_KEPT ((size_t)4 << 20)
#define PLANS_ALWAYS_KEPT 4

struct plan *plan_store_find(const struct plan_store *store, const struct reply *reply,
			     struct mappings *mappings)
{
	for (size_t i = 0; i < store->count; i++)
		if (plan_is_built_from(store->plans[i], reply, mappings))
			return store->plans[i];
	return NULL;
}

static bool is_too_full(const struct plan_store *store)
{
	size_t bytes = 0;

	for (size_t i = 0; i < store->count; i++)
		bytes += store->plans[i]->size;
	return store->count == PLAN_STORE_SIZE ||
	       (store->count > PLANS_ALWAYS_KEPT && bytes > BYTES_KEPT);
}

static void displace_oldest(struct plan_store *store)
{
	struct plan *oldest = store->plans[--store->count];
	bool ends_block = oldest->block && oldest->block != store->block;

	for (size_t i = 0; i < store->count; i++)
		ends_block &= store->plans[i]->block != oldest->block;
	if (ends_block)
		abandon_memory(oldest->block, BLOCK_SIZE);
	else
		abandon_memory(oldest, oldest->size);
	store->has_displaced = true;
}

void plan_store_use(struct plan_store *store, struct plan *plan)
{
	size_t position = 0;

	while (position < store->count && store->plans[position] != plan)
		position++;
	if (position == store->count)
		store->count++;
	for (; position > 0; position--)
		store->plans[position] = store->plans[position - 1];
	store->plans[0] = plan;

	while (is_too_full(store))
		displace_oldest(store);
}

void plan_store_share_with_children(const struct plan_store *store)
{
	for (size_t i = 0; i < store->count; i++)
		madvise(store->plans[i], store->plans[i]->size, MADV_KEEPONFORK);
}
