#include "sessiond/messages/plan.h"

#include <errno.h>
#include <string.h>

#include "proto/attach.pb-c.h"
#include "proto/filter-bound.h"
#include "proto/message.h"
#include "rules/pair.h"

static void fill_operand(Attach__Step *step, Attach__Operand *wire, const struct operand *operand)
{
	wire->source =
		operand->is_context ? ATTACH__SOURCE__SOURCE_CONTEXT : ATTACH__SOURCE__SOURCE_FIELD;
	wire->index = operand->index;
	wire->type = operand->type;
	wire->selector = operand->selector;
	step->needs_fields |= !operand->is_context;
}

static int fill_overlaps(Attach__Step *wire, struct arena *arena, struct plan_run run,
			 const struct plan_step *step)
{
	size_t count = 0;

	for (size_t i = 0; i < run.count; i++)
		count += plan_steps_overlap(step, &run.steps[i]);
	wire->overlaps = wire_new_list(arena, &attach__overlap__descriptor, count);
	if (!wire->overlaps)
		return -ENOMEM;
	for (size_t i = 0; wire->n_overlaps < count; i++) {
		if (!plan_steps_overlap(step, &run.steps[i]))
			continue;
		wire->overlaps[wire->n_overlaps]->step = i;
		wire->overlaps[wire->n_overlaps++]->key = wire_bytes(run.steps[i].key);
	}
	return 0;
}

static int fill_schema(Attach__Step *wire, struct arena *arena, const struct plan_step *step)
{
	const struct action *action = step->action;

	wire->schema = step->schema;
	wire->name = wire_bytes(step->key);
	wire->histogram = action->amount_type == AMOUNT_HISTOGRAM;
	wire->buckets = (int64_t *)action->buckets;
	wire->n_buckets = action->bucket_count;
	wire->real_buckets = (double *)action->real_buckets;
	wire->n_real_buckets = action->real_bucket_count;
	wire->statistic = action_statistic(action);
	wire->labels = wire_new_list(arena, &attach__operand__descriptor, action->label_count);
	if (!wire->labels)
		return -ENOMEM;
	for (; wire->n_labels < action->label_count; wire->n_labels++) {
		Attach__Operand *label = wire->labels[wire->n_labels];

		fill_operand(wire, label, &step->labels[wire->n_labels]);
		label->label = wire_string(step->label_names[wire->n_labels]);
	}
	return 0;
}

static int fill_step(Attach__Step *wire, struct arena *arena, struct plan_run run,
		     const struct plan_step *step)
{
	wire->filter = (ProtobufCBinaryData){ step->filter_size, (uint8_t *)step->filter };
	wire->needs_fields = step->filter_needs_fields;
	wire->skip = step->skip;
	wire->segment = step->segment;
	wire->slot = step->slot;
	wire->is_gauge = step->action && step->action->is_gauge;
	wire->amount = step->action ? step->action->amount : 1;
	if (step->action && action_reads_amount(step->action)) {
		wire->operand = wire_new(arena, &attach__operand__descriptor);
		if (!wire->operand)
			return -ENOMEM;
		fill_operand(wire, wire->operand, &step->amount);
	}
	if (!plan_step_makes_key(step))
		return 0;
	return fill_schema(wire, arena, step) ? -ENOMEM : fill_overlaps(wire, arena, run, step);
}

/* NULL without memory. */
static Attach__Operand **make_operands(struct arena *arena, const struct operand *operands,
				       size_t count, Attach__Step *reader)
{
	Attach__Operand **wire = wire_new_list(arena, &attach__operand__descriptor, count);

	for (size_t i = 0; wire && i < count; i++)
		fill_operand(reader, wire[i], &operands[i]);
	return wire;
}

static int fill_half(Attach__Half *wire, struct arena *arena, const struct plan_step *step)
{
	const struct bound_half *half = step->half;
	Attach__Step reader = { .needs_fields = step->begins ? step->filter_needs_fields
							     : half->field_count > 0 };

	wire->pairing = step->pairing;
	wire->begins = step->begins != NULL;
	wire->allows_unpaired = step->rule->allows_unpaired;
	wire->field_count = half->field_count;
	wire->duration = half->duration;
	wire->filter_needs_pair = half->filter_needs_pair;
	wire->n_matches = half->match_count;
	wire->matches = make_operands(arena, half->matches, half->match_count, &reader);
	wire->n_kept = half->kept_count;
	wire->kept = make_operands(arena, half->kept, half->kept_count,
				   step->begins ? &reader : &(Attach__Step){ 0 });
	wire->needs_fields = reader.needs_fields;
	return wire->matches && wire->kept ? 0 : -ENOMEM;
}

static int fill_halves(Attach__Binding *binding, struct arena *arena, struct plan_run run)
{
	for (size_t i = 0; i < run.count; i++) {
		const struct plan_step *step = &run.steps[i];

		if (!step->half)
			continue;
		if (!binding->halves)
			binding->halves =
				wire_new_list(arena, &attach__half__descriptor, run.count - i);
		if (!binding->halves ||
		    ((!i || step->half != step[-1].half) &&
		     fill_half(binding->halves[binding->n_halves++], arena, step)))
			return -ENOMEM;
		binding->halves[binding->n_halves - 1]->step_count++;
	}
	return 0;
}

static Attach__Binding *make_binding(struct arena *arena, struct plan_run run)
{
	Attach__Binding *binding = wire_new(arena, &attach__binding__descriptor);

	if (!binding)
		return NULL;
	binding->site = run.steps[0].site;
	binding->steps = wire_new_list(arena, &attach__step__descriptor, run.count);
	if (!binding->steps)
		return NULL;
	for (; binding->n_steps < run.count; binding->n_steps++)
		if (fill_step(binding->steps[binding->n_steps], arena, run,
			      &run.steps[binding->n_steps]))
			return NULL;
	return fill_halves(binding, arena, run) ? NULL : binding;
}

static uint32_t contexts_of(const struct plan_step *step)
{
	uint32_t contexts = 0;

	if (step->filter)
		memcpy(&contexts, step->filter + offsetof(struct filter_bound, context_mask),
		       sizeof(contexts));
	for (size_t i = 0; step->action && i < step->action->label_count; i++)
		contexts |= step->labels[i].is_context ? 1U << step->labels[i].index : 0;
	return contexts;
}

static int note_contexts(struct program_plan *packed, const struct plan *plan)
{
	size_t count = 0;

	array_for_each (step, &plan->steps)
		count += contexts_of(step) != 0;
	if (!count)
		return 0;
	packed->context_uses = arena_new(&packed->arena, struct context_use, count);
	if (!packed->context_uses)
		return -ENOMEM;
	array_for_each (step, &plan->steps) {
		uint32_t contexts = contexts_of(step);

		packed->reads_cgroup |= contexts & (1U << CONTEXT_CGROUP | 1U << CONTEXT_SERVICE);
		if (contexts)
			packed->context_uses[packed->context_use_count++] =
				(struct context_use){ contexts, step->segment, step->metric_id };
	}
	return 0;
}

int wire_plan(struct program_plan *packed, const struct plan *plan)
{
	AUTO_ARENA arena = { 0 };
	Attach__Plan wire = ATTACH__PLAN__INIT;

	wire.bindings = arena_new(&arena, Attach__Binding *, plan->steps.count);
	if (!wire.bindings)
		return -ENOMEM;
	for (size_t next = 0; next < plan->steps.count; wire.n_bindings++) {
		struct plan_run run = plan_run_at(plan, next);

		next += run.count;
		wire.bindings[wire.n_bindings] = make_binding(&arena, run);
		if (!wire.bindings[wire.n_bindings])
			return -ENOMEM;
		packed->has_pairs |= wire.bindings[wire.n_bindings]->n_halves > 0;
	}
	packed->bytes = arena_new(&packed->arena, uint8_t, attach__plan__get_packed_size(&wire));
	packed->channels = arena_copy(&packed->arena, plan->channels.items,
				      plan->channels.count * sizeof(struct channel *));
	if (!packed->bytes || !packed->channels)
		return -ENOMEM;
	packed->size = attach__plan__pack(&wire, packed->bytes);
	packed->channel_count = plan->channels.count;
	return note_contexts(packed, plan);
}
