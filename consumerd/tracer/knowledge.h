/*
 * What the consumer has learnt of the running kernel. Reading its types is most of the time that a
 * first rule takes, and they never change. Zero knows nothing, and all workers share it.
 */
#pragma once

#include "consumerd/bpf/offsets.h"
#include "kernel/catalogue/catalogue.h"

struct knowledge {
	struct offsets offsets;

	/* A worker takes this one, or makes its own if another has: none ever waits. */
	struct catalogue *_Atomic spare_catalogue;
};

/* NULL without memory. */
static inline struct catalogue *knowledge_take_catalogue(struct knowledge *knowledge)
{
	return atomic_exchange(&knowledge->spare_catalogue, NULL) ?: catalogue_create();
}

static inline void knowledge_keep_catalogue(struct knowledge *knowledge,
					    struct catalogue *catalogue)
{
	catalogue_forget_events(catalogue);
	catalogue_free(atomic_exchange(&knowledge->spare_catalogue, catalogue));
}

static inline void knowledge_release(struct knowledge *knowledge)
{
	catalogue_free(knowledge->spare_catalogue);
}
