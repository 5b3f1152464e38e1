/*
 * The current plan and the latest retired ones. No plan is ever unmapped, since a thread may still
 * be running it; one that is pushed out of here gives its pages back (see binding.h).
 */
#pragma once

#include <stddef.h>

#include "libctl/event/mapping.h"
#include "libctl/event/reply.h"

#define PLAN_STORE_SIZE 64

struct plan;

struct plan_store {
	size_t count;
	struct plan *plans[PLAN_STORE_SIZE]; /* the most recently used first */
};

/* A kept plan that is identical to the reply's, whose segments are in @mappings; or NULL. */
struct plan *plan_store_find(const struct plan_store *store, const struct reply *reply,
			     struct mappings *mappings);

/* Makes @plan, which may be new, the current one. */
void plan_store_use(struct plan_store *store, struct plan *plan);

void plan_store_share_with_children(const struct plan_store *store);
