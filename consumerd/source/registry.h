/*
 * The registry is the table of all the consumer's sources, by ID. Only the loop's thread changes
 * it; workers read through it without a lock. A source that leaves it is destroyed on a worker,
 * once no reader can still have it.
 */
#pragma once

#include <uv.h>

#include "consumerd/source/source.h"

struct registry;

/* NULL if out of memory. Call these on the loop's thread. */
struct registry *registry_new(uv_loop_t *loop);

/* Only after registry_clear(), and after the loop has run out of work. */
void registry_free(struct registry *registry);

/* Takes @source, also when it fails with -EEXIST. */
int registry_add(struct registry *registry, uint64_t id, struct source *source);

/* Takes a source that is not to be added, so that destroying it does not hold up the loop. */
void registry_discard(struct registry *registry, struct source *source);

/* NULL if there is none. It lasts until the loop's thread removes it. */
struct source *registry_find(struct registry *registry, uint64_t id);

/* An unknown ID is ignored. */
void registry_remove(struct registry *registry, uint64_t id);
void registry_clear(struct registry *registry);

/* Stops at the first result that is not 0, and gives it. @visit must not change the registry. */
int registry_for_each(struct registry *registry,
		      int (*visit)(void *context, const struct source *source), void *context);

/* @source is locked, or NULL if there is none with that ID. */
typedef void source_visitor(struct source *source, uint64_t id, void *context);

/* For workers. */
void registry_visit(struct registry *registry, const uint64_t *ids, size_t count,
		    source_visitor *visit, void *context);
