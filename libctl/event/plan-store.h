/*
 * The plan store has the current plan and the latest retired ones. No plan is ever unmapped, since
 * a thread may still be running it; one that is pushed out of here gives its pages back (see
 * binding.h).
 *
 * Its page table would stay, so once that has happened, plans are put side by side in blocks. The
 * last to leave a block gives it back whole.
 */
#pragma once

#include "libctl/event/plan.h"

#define PLAN_STORE_SIZE 64

struct plan_store {
	size_t count;
	struct plan *plans[PLAN_STORE_SIZE]; /* the most recently used first */

	bool has_displaced;
	char *block;
	size_t block_used;
};

/* Where in the store's block a plan is to be, or NULL for anywhere. */
char *plan_store_place(struct plan_store *store, size_t size);

/* A kept plan that is identical to the reply's, whose segments are in @mappings; or NULL. */
struct plan *plan_store_find(const struct plan_store *store, const struct reply *reply,
			     struct mappings *mappings);

/* Makes @plan, which may be new, the current one. */
void plan_store_use(struct plan_store *store, struct plan *plan);

void plan_store_share_with_children(const struct plan_store *store);
