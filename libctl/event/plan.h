/*
 * A plan is what a process has to do for its events under one generation of the rules: a binding
 * for each site that counts. This builds one from the daemon's reply, points the sites at it, and
 * keeps the latest ones.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "libctl/event/binding.h"
#include "libctl/event/exchange.h"
#include "libctl/event/mapping.h"
#include "libctl/event/module.h"

struct plan_entry {
	uint32_t site;
	const struct binding *binding;
};

struct plan {
	size_t size; /* of its memory, in which the rest follows */
	char *block; /* that it is in, or NULL; see plan_store */

	/* What it was built from. A group that is mapped again has another address. */
	struct bytes source;
	size_t segment_count;
	char *const *segments;

	size_t entry_count;
	const struct plan_entry *entries;
};

/* Points the sites at @plan, and stamps them. */
void plan_install(const struct plan *plan, const struct module_list *modules, uint64_t generation);

#define PLAN_STORE_SIZE 64

/*
 * The current plan and the latest retired ones. No plan is ever unmapped, since a thread may still
 * be running it; one that is pushed out of here gives its pages back (see binding.h).
 *
 * Its page table would stay, so once that has happened, plans are put side by side in blocks. The
 * last to leave a block gives it back whole.
 */
struct plan_store {
	size_t count;
	struct plan *plans[PLAN_STORE_SIZE]; /* the most recently used first */

	bool has_displaced;
	char *block;
	size_t block_used;
};

/* The reply's segments have to be among @mappings. The plan is mapped; children get zeros. */
int plan_build(struct plan **plan, struct plan_store *store, const struct reply *reply,
	       struct mappings *mappings);

/* A kept plan that is identical to the reply's, whose segments are in @mappings; or NULL. */
struct plan *plan_store_find(const struct plan_store *store, const struct reply *reply,
			     struct mappings *mappings);

/* Makes @plan, which may be new, the current one. */
void plan_store_use(struct plan_store *store, struct plan *plan);

void plan_store_share_with_children(const struct plan_store *store);
