#include "libctl/event/plan.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "libctl/event/attach-fields.h"
#include "libctl/event/binding-build.h"
#include "libctl/event/image.h"
#include "libctl/event/shortcut.h"

static void *address_of(const struct builder *builder, size_t offset)
{
	return builder->memory ? builder->memory + offset : NULL;
}

static char *segment_at(const struct reply *reply, size_t index, struct mappings *mappings)
{
	return mappings_find(mappings, reply->group_ids[index])->base;
}

static size_t append_segments(struct builder *builder)
{
	size_t start =
		builder_append(builder, NULL, builder->reply->segment_count * sizeof(char *));

	for (size_t i = 0; i < builder->reply->segment_count; i++) {
		char *segment = segment_at(builder->reply, i, builder->mappings);

		builder_overwrite(builder, start + i * sizeof(segment), &segment, sizeof(segment));
	}
	return start;
}

static int build(struct builder *builder, const struct message *source)
{
	const struct reply *reply = builder->reply;
	struct plan plan = { .segment_count = reply->segment_count,
			     .entry_count = source->count[PLAN_BINDINGS] };
	struct bytes rest = source->all;

	builder->size = 0;
	builder_append(builder, NULL, sizeof(plan));

	size_t bytes = builder_append(builder, reply->plan.data, reply->plan.size);
	size_t segments = append_segments(builder);
	size_t entries =
		builder_append(builder, NULL, plan.entry_count * sizeof(struct plan_entry));

	for (size_t i = 0; i < plan.entry_count; i++) {
		struct message binding;
		int err = message_next(&rest, PLAN_BINDINGS, &binding)
				  ? binding_build(builder, &binding)
				  : -EPROTO;

		if (err)
			return err;

		struct plan_entry entry = { message_number(&binding, BINDING_SITE),
					    address_of(builder, builder->binding_start) };

		builder_overwrite(builder, entries + i * sizeof(entry), &entry, sizeof(entry));
	}
	/* Whatever a zeroed offset leads to is then inside the plan. */
	builder_append(builder, NULL, (LIMIT_BUCKETS + 1) * sizeof(int64_t));
	plan.size = builder->size;
	plan.source = (struct bytes){ address_of(builder, bytes), reply->plan.size };
	plan.segments = address_of(builder, segments);
	plan.entries = address_of(builder, entries);
	builder_overwrite(builder, 0, &plan, sizeof(plan));
	return 0;
}

/* Builds it twice: to learn its size, and then in its own memory. */
int plan_build(struct plan **plan, const struct reply *reply, struct mappings *mappings)
{
	struct builder builder = { .reply = reply, .mappings = mappings };
	struct message source;
	int err = message_parse(&source, reply->plan) ? build(&builder, &source) : -EPROTO;

	if (err)
		return err;
	builder.memory = mmap(NULL, builder.size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (builder.memory == MAP_FAILED)
		return -ENOMEM;
	madvise(builder.memory, builder.size, MADV_WIPEONFORK);
	*plan = (struct plan *)builder.memory;
	return build(&builder, &source);
}

bool plan_is_built_from(const struct plan *plan, const struct reply *reply,
			struct mappings *mappings)
{
	size_t size = reply->plan.size;

	if (plan->source.size != size || plan->segment_count != reply->segment_count)
		return false;
	for (size_t i = 0; i < plan->segment_count; i++)
		if (plan->segments[i] != segment_at(reply, i, mappings))
			return false;
	return !size || memcmp(plan->source.data, reply->plan.data, size) == 0;
}

/* For a site that has to ask at every event. */
#define NO_MODE (-1)

static int mode_of(const struct binding *binding)
{
	const struct step *step = &binding->steps[0];

	if (!binding->step_count)
		return TALLY_SITE_IDLE;
	if (binding->needs_fields)
		return binding->range.cpu_limit ? TALLY_SITE_RANGE : TALLY_SITE_FIELDS;
	if (binding->step_count == 1 && step->cells.cpu_limit && !step->filter && !step->schema &&
	    !step->operand && step->amount == 1)
		return TALLY_SITE_INLINE;
	return NO_MODE;
}

/* Writing only what differs spares a child a copy of its parent's idle sites. */
#define UPDATE(variable, value)                 \
	do {                                    \
		if ((variable) != (value))      \
			STORE(variable, value); \
	} while (0)

/* In this order: whoever sees the stamp sees the rest, or something newer. */
static void bind_site(struct tally_site *site, const struct tally_module *module,
		      const struct binding *binding, uint64_t generation)
{
	int mode = mode_of(binding);

	if (site->binding || mode != TALLY_SITE_IDLE) {
		UPDATE(site->module, (int32_t)((const char *)module - (const char *)site));
		UPDATE(site->emit, shortcut_function(binding));
		UPDATE(site->binding, &binding->range);
		UPDATE(site->cell, mode == TALLY_SITE_INLINE ? binding->steps[0].cells.first : 0);
	}
	UPDATE(site->stamp, generation && mode != NO_MODE ? generation - mode : STALE_STAMP);
}

void plan_install(const struct plan *plan, const struct module_list *modules, uint64_t generation)
{
	const struct plan_entry *entry = plan->entries;
	const struct plan_entry *end = entry + plan->entry_count;
	uint32_t number = 0;

	for (size_t i = 0; i < modules->count; i++) {
		const struct tally_module *module = modules->modules[i];

		for (struct tally_site *site = module->begin; site < module->end; site++, number++)
			bind_site(site, module,
				  entry < end && entry->site == number ? entry++->binding
								       : &no_binding,
				  module == modules->visitor ? 0 : generation);
	}
}
