/* A plan: the bindings of all of a process's sites, built from the daemon's reply. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "libctl/event/binding.h"
#include "libctl/event/mapping.h"
#include "libctl/event/module.h"
#include "libctl/event/reply.h"

struct plan_entry {
	uint32_t site;
	const struct binding *binding;
};

struct plan {
	size_t size; /* of its memory, in which the rest follows */

	/* What it was built from. A group that is mapped again has another address. */
	struct bytes source;
	size_t segment_count;
	char *const *segments;

	size_t entry_count;
	const struct plan_entry *entries;
};

/* The reply's segments have to be among @mappings. The plan is mapped; children get zeros. */
int plan_build(struct plan **plan, const struct reply *reply, struct mappings *mappings);

bool plan_is_built_from(const struct plan *plan, const struct reply *reply,
			struct mappings *mappings);

/* Points the sites at @plan, and stamps them. */
void plan_install(const struct plan *plan, const struct module_list *modules, uint64_t generation);
