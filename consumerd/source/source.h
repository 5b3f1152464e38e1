/* A source is anything with per-CPU counters to read. Each kind embeds this as its first member. */
#pragma once

#include <stdint.h>
#include <urcu/rculfhash.h>

#include "consumerd/source/reading.h"
#include "proto/scoped.h"

struct source;

struct source_ops {
	/* 0 or -errno. Runs on workers, several of which may read one source at once. */
	int (*read)(struct source *source, Consumer__Reading *reading);

	/* May be slow: closing a perf event waits for the kernel's own grace period. */
	void (*destroy)(struct source *source);
};

struct source {
	const struct source_ops *ops;

	/* The registry's. */
	uint64_t id;
	struct cds_lfht_node node;
	struct source *next_retired;
};

static inline void source_destroy(struct source *source)
{
	source->ops->destroy(source);
}
DEFINE_AUTO(source, source_destroy)

/* Stands in for a source that could not be made: reading it gives @err. NULL if out of memory. */
struct source *failed_source_new(int err);
