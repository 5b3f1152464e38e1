#include "consumerd/tracer/lookup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void finder_release(struct finder *finder)
{
	for (size_t i = 0; finder->found && i < finder->query_count; i++)
		kernel_events_release(&finder->found[i]);
	free(finder->found);
	if (finder->catalogue)
		knowledge_keep_catalogue(finder->knowledge, finder->catalogue);
}

static enum catalogue_status select_events(struct finder *finder, size_t index,
					   struct catalogue_error *error)
{
	const Tracer__Query *from = finder->queries[index];
	struct catalogue_query query = {
		.type = from->type,
		.name = from->name,
		.exclusions = from->exclusions,
		.exclusion_count = from->n_exclusions,
		.location = from->location,
		.omit_fields = from->omit_fields,
	};

	if (!finder->found)
		finder->found = calloc(finder->query_count, sizeof(*finder->found));
	if (!finder->catalogue)
		finder->catalogue = knowledge_take_catalogue(finder->knowledge);
	if (!finder->found || !finder->catalogue)
		return CATALOGUE_NO_MEMORY;
	if (finder->found[index].count)
		return CATALOGUE_OK;
	return catalogue_select(finder->catalogue, &query, &finder->found[index], error);
}

const struct kernel_events *finder_find(struct finder *finder, size_t query, struct fault *fault)
{
	struct catalogue_error error = { "out of memory" };

	if (query >= finder->query_count || finder->queries[query]->type >= RULE_TYPE_COUNT ||
	    !rule_type_is_traced(finder->queries[query]->type)) {
		fault_set(fault, -EBADMSG, "this consumer knows no such type of rule");
		return NULL;
	}
	finder->status = select_events(finder, query, &error);
	if (finder->status == CATALOGUE_OK)
		return &finder->found[query];
	fault_set(fault, -ENOENT, "%s", error.message);
	return NULL;
}

bool event_is_named(const struct kernel_event *event, const Tracer__Event *name)
{
	return event->type == name->type && strcmp(event->name, name->name) == 0 &&
	       strcmp(event->provider, name->provider) == 0;
}
