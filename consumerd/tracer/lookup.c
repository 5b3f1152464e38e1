#include "consumerd/tracer/lookup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/scoped.h"
#include "consumerd/emit/named.h"
#include "consumerd/follow/modules.h"
#include "kernel/pmu/sampling.h"
#include "rules/probe-location.h"

static void found_release(struct found_events *found)
{
	array_for_each (part, &found->parts)
		kernel_events_release(part);
	free(found->parts.items);
	free(found->events.items);
	probed_files_release(&found->files);
	*found = (struct found_events){ 0 };
}

void event_lookup_release(struct event_lookup *lookup)
{
	for (size_t i = 0; lookup->found && i < lookup->query_count; i++)
		found_release(&lookup->found[i]);
	free(lookup->found);
	if (!lookup->catalogue)
		return;
	catalogue_forget_events(lookup->catalogue);
	catalogue_free(atomic_exchange(&lookup->cache->spare_catalogue, lookup->catalogue));
}

static enum catalogue_status lack_memory(struct fault *error)
{
	return fault_set(error, CATALOGUE_NO_MEMORY, "out of memory");
}

/* One query, while it is being answered. */
struct search {
	struct event_lookup *lookup;
	const Tracer__Query *query;
	struct found_events *found;
};

static enum catalogue_status add_part(const struct search *search, const char *location,
				      struct fault *error)
{
	const Tracer__Query *from = search->query;
	struct found_events *found = search->found;
	struct kernel_events part = { 0 };
	struct catalogue_query query = {
		.type = from->type,
		.name = from->name,
		.exclusions = from->exclusions,
		.exclusion_count = from->n_exclusions,
		.location = location,
		.references = from->references,
		.reference_count = from->n_references,
		.is_lenient = from->is_lenient,
		.omit_fields = from->omit_fields,
		.needs_only_references = from->needs_only_references,
	};

	if (!array_reserve(&found->parts, 1))
		return lack_memory(error);

	enum catalogue_status status =
		query.type == RULE_KERNEL_SAMPLE
			? sampling_select(from->name, from->frequency, &part, error)
			: catalogue_select(search->lookup->catalogue, &query, &part, error);

	if (!status)
		found->parts.items[found->parts.count++] = part;
	return status;
}

static enum catalogue_status add_file(const struct search *search, const struct probed_file *file,
				      struct fault *error)
{
	const char *text = search->query->location;
	struct probe_location location;
	AUTO_FREE char *elsewhere = NULL;

	if ((!file->is_earlier && !file->is_foreign) ||
	    probe_location_parse(RULE_KERNEL_UPROBE, text, &location))
		return add_part(search, text, error);

	const char *path = strstr(text, location.path) ?: text;

	if (asprintf(&elsewhere, "%.*s%s%s", (int)(path - text), text, file->path,
		     path + strlen(location.path)) < 0) {
		elsewhere = NULL;
		return lack_memory(error);
	}
	return add_part(search, elsewhere, error);
}

static const char *describe_doubt(const struct probed_file *file, uint64_t offset)
{
	if (file->is_presumed)
		return "a process from before the rule has a file that seems to have been at its "
		       "path, whose calls are counted too";
	return offset >= file->altered_from && offset < file->altered_to
		       ? "a process has made the file's code writable, or has moved it, as to huge "
			 "pages, and the kernel sets no probe there"
		       : NULL;
}

/* For the @part that has been found in @file. False without memory. */
static bool note_part(struct probed_file *file, const struct kernel_events *part)
{
	file->sites = file->fields = DIGEST_START;
	array_for_each (event, part) {
		const char *doubt = describe_doubt(file, event->uprobe.offset);

		file->sites = digest_number(digest_number(file->sites, event->uprobe.offset),
					    event->uprobe.role);
		for (size_t i = 0; i < event->field_count; i++) {
			const struct recipe *recipe = &event->recipes[i];
			int64_t place[] = { recipe->type, recipe->size, recipe->is_signed,
					    recipe->base, recipe->value };

			file->fields = digest_bytes(file->fields, place, sizeof(place));
		}
		if (doubt && !event->shortfall && !(event->shortfall = strdup(doubt)))
			return false;
	}
	return true;
}

/* Some other file has been probed, so the rule stands. */
static enum catalogue_status note_unprobed(struct found_events *found, const char *which,
					   const struct fault *why, struct fault *error)
{
	char **shortfall = &found->parts.items[0].items[0].shortfall;

	if (*shortfall || asprintf(shortfall, "%s is not counted: %s", which, why->message) >= 0)
		return CATALOGUE_OK;
	*shortfall = NULL;
	return lack_memory(error);
}

/*
 * One current file is enough, since the scope may run only the container's. An earlier one that
 * was never probed may be from before the program had the function.
 */
static enum catalogue_status select_files(const struct search *search, struct fault *error)
{
	struct found_events *found = search->found;
	struct probed_files *files = &found->files;
	enum catalogue_status of_current = CATALOGUE_OK;
	struct fault of_earlier = { .message = "" };
	bool has_current = false;
	bool has_memory = true;
	size_t kept = 0;

	if (probed_files_find_current(files, search->query, NULL) ||
	    probed_files_find_earlier(files, search->query, search->lookup->discovers))
		return lack_memory(error);
	array_for_each (file, files) {
		struct fault why;
		enum catalogue_status status = add_file(search, file, &why);

		if (!status && !note_part(file, &found->parts.items[found->parts.count - 1]))
			has_memory = false;
		has_current |= !status && !file->is_earlier;
		if (status && !file->is_earlier) {
			of_current = status;
			*error = why;
		} else if (status && file->was_known && probed_file_is_unchanged(file)) {
			of_earlier = why;
		} else if (status) {
			free(file->path);
			continue;
		}
		files->items[kept++] = *file;
	}
	files->count = kept;
	if (!has_memory)
		return lack_memory(error);
	if (!found->parts.count && !of_current) {
		found->is_absent = !files->is_obstructed;
		return add_part(search, search->query->location, error);
	}
	if (!found->parts.count)
		return of_current;
	if (of_current && !has_current)
		return note_unprobed(found, "the current program", error, error);
	return *of_earlier.message ? note_unprobed(found, "an earlier version that still runs",
						   &of_earlier, error)
				   : CATALOGUE_OK;
}

static enum catalogue_status select_parts(const struct search *search, struct fault *error)
{
	const Tracer__Query *query = search->query;

	if (rule_type_has(query->type, RULE_PROBES_FILE))
		return select_files(search, error);
	if (query->type == RULE_KERNEL_SAMPLE)
		return add_part(search, query->location, error);

	bool is_kprobe = rule_type_has(query->type, RULE_PROBES_KERNEL);
	uint64_t instance = is_kprobe ? module_instance_at(query->location) : 0;
	enum catalogue_status status = add_part(search, query->location, error);

	search->found->is_absent = status == CATALOGUE_NO_EVENT &&
				   (is_kprobe || query->type == RULE_KERNEL_TRACEPOINT);
	array_for_each (part, &search->found->parts)
		array_for_each (event, part)
			event->instance = instance;
	return status;
}

static enum catalogue_status select_events(struct event_lookup *lookup, size_t index,
					   struct fault *error)
{
	if (!lookup->found)
		lookup->found = calloc(lookup->query_count, sizeof(*lookup->found));
	if (!lookup->catalogue)
		lookup->catalogue = atomic_exchange(&lookup->cache->spare_catalogue, NULL)
					    ?: catalogue_create();
	if (!lookup->found || !lookup->catalogue)
		return lack_memory(error);

	struct found_events *found = &lookup->found[index];

	if (found->events.count)
		return CATALOGUE_OK;
	found_release(found);

	enum catalogue_status status =
		select_parts(&(struct search){ lookup, lookup->queries[index], found }, error);

	offsets_learn(&lookup->cache->offsets, catalogue_btf(lookup->catalogue));
	array_for_each (part, &found->parts)
		array_for_each (event, part)
			if (!status && !array_append(&found->events, *event))
				status = lack_memory(error);
	for (size_t i = 0; !status && i < lookup->queries[index]->n_filters; i++)
		if (!filter_names_exist(&found->events, lookup->queries[index]->filters[i], error))
			status = CATALOGUE_BAD_FILE;
	if (status)
		found->events.count = 0;
	return status;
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
	return lookup->status ? NULL : &lookup->found[query].events;
}

bool event_is_named(const struct kernel_event *event, const Tracer__Event *name)
{
	return event->type == name->type && strcmp(event->name, name->name) == 0 &&
	       strcmp(event->provider, name->provider) == 0;
}
