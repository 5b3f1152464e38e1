#include "libctl/event/plan-store.h"

#include <sys/mman.h>

#include "libctl/event/abandon.h"
#include "libctl/event/plan.h"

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

	while (is_too_full(store)) {
		struct plan *oldest = store->plans[--store->count];

		abandon_memory(oldest, oldest->size);
	}
}

void plan_store_share_with_children(const struct plan_store *store)
{
	for (size_t i = 0; i < store->count; i++)
		madvise(store->plans[i], store->plans[i]->size, MADV_KEEPONFORK);
}
