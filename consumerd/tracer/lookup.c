#include "consumerd/tracer/lookup.h"

#include <stdlib.h>
#include <string.h>

void event_lookup_release(struct event_lookup *lookup)
{
	for (size_t i = 0; lookup->found && i < lookup->query_count; i++)
		kernel_events_release(&lookup->found[i]);
	free(lookup->found);
	if (!lookup->catalogue)
		return;
	catalogue_forget_events(lookup->catalogue);
	catalogue_free(atomic_exchange(&lookup->cache->spare_catalogue, lookup->catalogue));
}

static enum catalogue_status select_events(struct event_lookup *lookup, size_t index,
					   struct fault *error)
{
	const Tracer__Query *from = lookup->queries[index];
	struct catalogue_query query = {
		.type = from->type,
		.name = from->name,
		.exclusions = from->exclusions,
		.exclusion_count = from->n_exclusions,
		.location = from->location,
		.omit_fields = from->omit_fields,
	};

	if (!lookup->found)
		lookup->found = calloc(lookup->query_count, sizeof(*lookup->found));
	if (!lookup->catalogue)
		lookup->catalogue = atomic_exchange(&lookup->cache->spare_catalogue, NULL)
					    ?: catalogue_create();
	if (!lookup->found || !lookup->catalogue)
		return fault_set(error, CATALOGUE_NO_MEMORY, "out of memory");
	if (lookup->found[index].count)
		return CATALOGUE_OK;
	return catalogue_select(lookup->catalogue, &query, &lookup->found[index], error);
}

const struct kernel_events *event_lookup_find(struct event_lookup *lookup, size_t query,
					      struct fault *fault)
{
	if (query >= lookup->query_count || lookup->queries[query]->type >= RULE_TYPE_COUNT ||
	    !rule_type_is_traced(lookup->queries[query]->type)) {
		fault_word(fault, "this consumer knows no such type of rule");
		return NULL;
	}
	lookup->status = select_events(lookup, query, fault);
	return lookup->status ? NULL : &lookup->found[query];
}

bool event_is_named(const struct kernel_event *event, const Tracer__Event *name)
{
	return event->type == name->type && strcmp(event->name, name->name) == 0 &&
	       strcmp(event->provider, name->provider) == 0;
}
