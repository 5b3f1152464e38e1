/*
 * The daemon is trusted, as it is with the segments, so a reply is checked only as far as the
 * library's own arrays go.
 */
#include "libctl/event/plan.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "libctl/event/add.h"
#include "libctl/event/image.h"
#include "libctl/event/shortcut.h"
#include "proto/filter-bound.h"

/* A plan is built twice: in scratch memory to learn its size, and then in its own. */
struct builder {
	const Attach__Reply *reply;
	struct mappings *mappings;
	char *memory; /* NULL the first time */
	size_t size;
	size_t binding_start;
};

/* The offset of a copy of @data in the plan; of zeros if @data is NULL. */
static size_t append(struct builder *builder, const void *data, size_t size)
{
	size_t offset = builder->size;

	if (builder->memory && data)
		memcpy(builder->memory + offset, data, size);
	builder->size += (size + 7) & ~(size_t)7;
	return offset;
}

static void overwrite(const struct builder *builder, size_t offset, const void *data, size_t size)
{
	if (builder->memory)
		memcpy(builder->memory + offset, data, size);
}

static uint32_t append_part(struct builder *builder, const void *data, size_t size)
{
	return append(builder, data, size) - builder->binding_start;
}

static uint32_t append_string(struct builder *builder, const void *bytes, size_t length)
{
	size_t offset = append(builder, NULL, length + 1);

	if (length)
		overwrite(builder, offset, bytes, length);
	return offset - builder->binding_start;
}

static uint32_t append_filter(struct builder *builder, const Attach__Step *step)
{
	return step->filter.len ? append_part(builder, step->filter.data, step->filter.len) : 0;
}

static operand_t build_operand(const Attach__Operand *operand, struct binding *binding)
{
	bool context = operand->source == ATTACH__SOURCE__SOURCE_CONTEXT;

	if (context)
		binding->context_mask |= 1U << operand->index;
	return OPERAND_PRESENT | (context ? OPERAND_CONTEXT : 0) |
	       (operand->type == FIELD_STRING ? OPERAND_STRING : 0) |
	       (operand->type == FIELD_UNSIGNED ? OPERAND_UNSIGNED : 0) | operand->index;
}

static uint32_t append_rivals(struct builder *builder, const Attach__Binding *source,
			      const Attach__Step *step)
{
	size_t start = append(builder, NULL, step->n_rivals * sizeof(struct rival));

	for (size_t i = 0; i < step->n_rivals; i++) {
		const Attach__Rival *from = step->rivals[i];
		struct rival rival = { .filter =
					       append_filter(builder, source->steps[from->step]) };

		rival.key = append_string(builder, from->key.data, from->key.len);
		overwrite(builder, start + i * sizeof(rival), &rival, sizeof(rival));
	}
	return start - builder->binding_start;
}

static enum record_kind record_kind_of(const Attach__Step *step)
{
	if (step->histogram)
		return RECORD_BUCKET;
	return step->operand || step->amount != 1 ? RECORD_AMOUNT : RECORD_EVENTS;
}

static uint32_t append_family(struct builder *builder, const Attach__Binding *source,
			      const Attach__Step *step, const struct mapping *mapping,
			      struct binding *binding, struct family *out)
{
	const struct segment_layout *layout = &mapping->layout;
	struct family family = {
		.id = step->family,
		.segment = mapping->base,
		.records = mapping->base + layout->records_offset,
		.link_limit =
			(layout->records_size - SEGMENT_RECORD_MAX) / SEGMENT_RECORD_ALIGN + 1,
		.slot_limit = layout->slot_count - 1,
		.max_key_count = mapping->max_key_count,
		.kind = record_kind_of(step),
		.label_count = step->n_labels,
		.bucket_count = step->n_buckets,
		.rival_count = step->n_rivals,
	};

	size_t start = append(builder, NULL, sizeof(family));

	family.name = append_string(builder, step->name.data, step->name.len);
	for (size_t i = 0; i < step->n_labels; i++) {
		const char *label = step->labels[i]->label;

		family.labels[i] = build_operand(step->labels[i], binding);
		family.label_names[i] = append_string(builder, label, strlen(label));
	}
	family.buckets = append_part(builder, step->buckets, step->n_buckets * sizeof(int64_t));
	family.rivals = append_rivals(builder, source, step);
	overwrite(builder, start, &family, sizeof(family));
	*out = family;
	return start - builder->binding_start;
}

static int build_step(struct builder *builder, const Attach__Binding *source, size_t index,
		      struct binding *binding)
{
	const Attach__Step *from = source->steps[index];

	if (from->segment >= builder->reply->n_segments || from->n_labels > LIMIT_LABELS)
		return -EPROTO;
	const struct mapping *mapping =
		mappings_find(builder->mappings, builder->reply->segments[from->segment]->group_id);

	if (!mapping || from->slot >= mapping->layout.slot_count)
		return -EPROTO;
	struct step step = {
		.cells.first = (uintptr_t)mapping->base +
			       segment_cell_offset(&mapping->layout, PLANE_RSEQ, from->slot, 0),
		.cells.plane_size = mapping->layout.plane_size,
		.cells.cpu_count = mapping->layout.cpu_count,
		.cells.cpu_limit = add_cpu_limit(mapping->layout.cpu_count),
		.filter = append_filter(builder, from),
		.skip = from->skip,
		.operand = from->operand ? build_operand(from->operand, binding) : 0,
		.amount = from->amount,
	};
	const struct filter_bound *filter = from->filter.len ? (void *)from->filter.data : NULL;
	struct family family;

	if (from->family)
		step.family = append_family(builder, source, from, mapping, binding, &family);
	if (filter)
		binding->context_mask |= filter->context_mask;
	binding->needs_fields |= from->needs_fields;
	if (source->n_steps == 1) {
		uint32_t hints =
			shortcut_choose(binding, &step, from->family ? &family : NULL, filter);

		if (hints)
			binding->hints = append_part(builder, NULL, hints * sizeof(uint64_t));
	}
	overwrite(builder, builder->binding_start + sizeof(*binding) + index * sizeof(step), &step,
		  sizeof(step));
	return 0;
}

static int build_binding(struct builder *builder, const Attach__Binding *source)
{
	struct binding binding = { .step_count = source->n_steps };

	builder->binding_start =
		append(builder, NULL, sizeof(binding) + source->n_steps * sizeof(struct step));
	for (size_t i = 0; i < source->n_steps; i++) {
		int err = build_step(builder, source, i, &binding);

		if (err)
			return err;
	}
	overwrite(builder, builder->binding_start, &binding, sizeof(binding));
	return 0;
}

static void *address_of(const struct builder *builder, size_t offset)
{
	return builder->memory ? builder->memory + offset : NULL;
}

static int build(struct builder *builder, const Attach__Plan *source)
{
	const Attach__Reply *reply = builder->reply;
	struct plan plan = { .group_count = reply->n_segments, .entry_count = source->n_bindings };

	builder->size = 0;
	append(builder, NULL, sizeof(plan));

	size_t bytes = append(builder, reply->plan.data, reply->plan.len);
	size_t groups = append(builder, NULL, plan.group_count * sizeof(uint64_t));
	size_t entries = append(builder, NULL, plan.entry_count * sizeof(struct plan_entry));

	for (size_t i = 0; i < plan.group_count; i++)
		overwrite(builder, groups + i * sizeof(uint64_t), &reply->segments[i]->group_id,
			  sizeof(uint64_t));
	for (size_t i = 0; i < plan.entry_count; i++) {
		int err = build_binding(builder, source->bindings[i]);
		struct plan_entry entry = { source->bindings[i]->site,
					    address_of(builder, builder->binding_start) };

		if (err)
			return err;
		overwrite(builder, entries + i * sizeof(entry), &entry, sizeof(entry));
	}
	/* Whatever a zeroed offset leads to is then inside the plan. */
	append(builder, NULL, sizeof(struct family) + (LIMIT_BUCKETS + 1) * sizeof(int64_t));
	plan.size = builder->size;
	plan.source = (ProtobufCBinaryData){ reply->plan.len, address_of(builder, bytes) };
	plan.group_ids = address_of(builder, groups);
	plan.entries = address_of(builder, entries);
	overwrite(builder, 0, &plan, sizeof(plan));
	return 0;
}

int plan_build(struct plan **plan, const Attach__Reply *reply, struct mappings *mappings,
	       struct scratch *scratch)
{
	ProtobufCAllocator allocator = scratch_allocator(scratch);
	Attach__Plan *source = attach__plan__unpack(&allocator, reply->plan.len, reply->plan.data);
	struct builder builder = { .reply = reply, .mappings = mappings };
	int err = source ? build(&builder, source) : -EPROTO;

	if (err)
		return err;
	builder.memory = mmap(NULL, builder.size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (builder.memory == MAP_FAILED)
		return -ENOMEM;
	madvise(builder.memory, builder.size, MADV_WIPEONFORK);
	*plan = (struct plan *)builder.memory;
	return build(&builder, source);
}

bool plan_is_built_from(const struct plan *plan, const Attach__Reply *reply)
{
	if (plan->source.len != reply->plan.len || plan->group_count != reply->n_segments)
		return false;
	for (size_t i = 0; i < plan->group_count; i++)
		if (plan->group_ids[i] != reply->segments[i]->group_id)
			return false;
	return !reply->plan.len ||
	       memcmp(plan->source.data, reply->plan.data, reply->plan.len) == 0;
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
	if (binding->step_count == 1 && step->cells.cpu_limit && !step->filter && !step->family &&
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
