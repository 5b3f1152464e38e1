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

static void count_fixed(const struct step *step, struct event event)
{
	struct wide amount = step_amount(step, event);
	uintptr_t offset = 0;

	if (UNLIKELY(amount.value < 0) && step->operand & OPERAND_RISES) {
		amount = (struct wide){ .value = 1 };
		offset = segment_slot_offset(step->cells.cpu_count, DROP_NEGATIVE_AMOUNT) -
			 segment_slot_offset(step->cells.cpu_count, step->slot);
	}
	add_wide(&step->cells, offset, amount);
}

static void run_steps(const struct binding *binding, struct event event)
{
	for (uint32_t i = 0; i < binding->step_count; i++) {
		const struct step *step = &binding->steps[i];

		if (!binding_filter_passes(binding, PEEK(step->filter), event))
			continue;
		if (step->schema)
			field_key_count(binding, step, event);
		else
			count_fixed(step, event);
		i += step->skip;
	}
}

static void run_general(const struct binding *binding, const union tally_value *fields)
{
	struct event event = { .fields = fields, .context = no_values };
	struct context context;

	if (binding->context_mask) {
		context_read(&context, binding->context_mask);
		event.context = context.values;
	}
	run_steps(binding, event);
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
