/* What a site calls when an inline add will not do. */
#include <tally/site.h>

#include "libctl/event/add.h"
#include "libctl/event/attach.h"
#include "libctl/event/field-key.h"
#include "libctl/event/host.h"
#include "libctl/event/module.h"

const struct binding no_binding;

/* Stands in for values that no step should read. */
static const union tally_value no_values[LIMIT_FIELDS];

/* A negative value may be a large unsigned one. */
static __attribute__((noinline)) void count_negative(const struct step *step, int64_t amount)
{
	uint32_t cpu_count = step->cells.cpu_count;

	if (step->operand & OPERAND_RISES)
		add_wide(&step->cells,
			 segment_slot_offset(cpu_count, DROP_NEGATIVE_AMOUNT) -
				 segment_slot_offset(cpu_count, step->slot),
			 (struct wide){ .value = 1 });
	else
		add_wide(&step->cells, 0,
			 (struct wide){ amount, !!(step->operand & OPERAND_UNSIGNED) });
}

HOT void count_fixed(const struct step *step, struct event event)
{
	int64_t amount = step_amount(step, event).as_signed;

	if (UNLIKELY(amount < 0))
		count_negative(step, amount);
	else
		add(tally_find_rseq_(), &step->cells, 0, amount);
}

HOT void run_steps(const struct binding *binding, struct event event)
{
	const struct step *end = binding->steps + PEEK(binding->step_count);

	for (const struct step *step = binding->steps; step < end; step++) {
		if (!binding_filter_passes(binding, PEEK(step->filter), event))
			continue;
		if (step->schema)
			field_key_count(binding, step, event);
		else
			count_fixed(step, event);
		step += step->skip;
	}
}

static __attribute__((noinline)) void run_with_context(const struct binding *binding,
						       const union tally_value *fields)
{
	struct context context;

	context_read(&context, binding->context_mask);
	run_steps(binding, (struct event){ fields, context.values });
}

static void run_general(const struct binding *binding, const union tally_value *fields)
{
	if (binding->context_mask)
		run_with_context(binding, fields);
	else
		run_steps(binding, (struct event){ fields, no_values });
}

static __attribute__((noinline)) int hit(struct tally_site *site, struct tally_module *module)
{
	if (!attach_is_current(module) && !attach_for_event(site, module))
		return 0;

	const struct binding *binding = binding_of(site);

	if (!binding)
		return 0;
	if (binding->needs_fields)
		return 1;
	run_general(binding, no_values);
	return 0;
}

/* Every event comes here on a machine with no daemon, so that case does the least. */
int tally_site_hit(struct tally_site *site, struct tally_module *module)
{
	return attach_is_pointless() ? 0 : hit(site, module);
}

void tally_site_emit(struct tally_site *site, const union tally_value *fields)
{
	/* In a child, the stamp that led here was its parent's. */
	if (UNLIKELY(!LOAD(image.epoch)) && !attach_for_event(site, module_of(site)))
		return;
	run_general(binding_of(site), fields);
}
