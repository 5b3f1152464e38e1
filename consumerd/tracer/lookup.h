/* Looks up the events of a plan's queries in the catalogue, each only when it is first needed. */
#pragma once

#include "consumerd/tracer/knowledge.h"
#include "proto/consumer.pb-c.h"

/* Set the first three members and zero the rest. */
struct finder {
	struct knowledge *knowledge;
	Tracer__Query *const *queries;
	size_t query_count;

	struct catalogue *catalogue;
	struct kernel_events *found;  /* by query */
	enum catalogue_status status; /* of the last one */
};

void finder_release(struct finder *finder);

/* They last as long as @finder. NULL with @fault filled in. */
const struct kernel_events *finder_find(struct finder *finder, size_t query, struct fault *fault);

bool event_is_named(const struct kernel_event *event, const Tracer__Event *name);
