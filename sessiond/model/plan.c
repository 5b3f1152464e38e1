#include "sessiond/model/plan.h"

#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "rules/filter/bind.h"
#include "sessiond/model/registry.h"

/* That take about as long as making a step does. */
#define COMPARISONS_PER_STEP 64

static int find_segment(struct plan *plan, struct channel *channel, uint32_t *segment)
{
	for (*segment = 0; *segment < plan->channels.count; (*segment)++)
		if (plan->channels.items[*segment] == channel)
			return 0;
	return array_append(&plan->channels, channel) ? 0 : -ENOMEM;
}

/* Only the key can have any byte in it, so it comes last. */
static const char *identify(struct plan *plan, const struct plan_step *step,
			    const struct action *action)
{
	const char *identity = step->key;

	for (size_t i = 0; identity && i < action->label_count; i++)
		identity = arena_printf(&plan->arena, "%s,%s", action->labels[i], identity);
	return identity ? arena_printf(&plan->arena, "%u %d %zu %s",
				       step->action ? 0 : step->slot + 1,
				       action->amount_type == AMOUNT_HISTOGRAM, action->label_count,
				       identity)
			: NULL;
}

static void make_drop(struct plan_step *step, enum drop_reason reason)
{
	step->action = NULL;
	step->slot = reason;
}

/* Decides where the step adds. */
static int place(struct plan_step *step, struct channel *channel, unsigned int word_size,
		 const struct bound_action *bound)
{
	const struct action *action = step->action;
	struct key *key = NULL;

	if (channel && !channel_bits_for(channel, word_size)) {
		make_drop(step, DROP_NARROW_PROCESS);
		return 0;
	}
	if (channel && action_has_fixed_key(action) && *bound->key) {
		int err = keys_admit_fixed(&channel->keys, bound->key, &key);

		if (err == -ENOSPC)
			make_drop(step, channel->keys.drop_reason);
		else if (err)
			return err;
	}
	if (bound->drops)
		make_drop(step, bound->drop_reason);
	if (key && step->action) {
		step->slot = key->slot;
		key->can_fall |= plan_step_can_fall(step);
	}
	return 0;
}

/* @step has the site and the filter. */
static int add_step(struct plan *plan, struct plan_step step, struct channel *channel,
		    const struct site *site, unsigned int word_size, bool can_pass)
{
	const struct action *action = step.action;
	struct bound_action bound;

	action_bind(action, site, &bound);
	step.amount = bound.amount;

	int err = place(&step, channel, word_size, &bound);

	if (err || !can_pass)
		return err;
	step.key = arena_copy(&plan->arena, bound.key, strlen(bound.key));
	step.labels =
		arena_copy(&plan->arena, bound.labels, action->label_count * sizeof(*step.labels));
	step.identity = identify(plan, &step, action);
	step.order = plan->steps.count;
	if (!step.labels || !step.identity || find_segment(plan, channel, &step.segment) ||
	    !array_append(&plan->steps, step))
		return -ENOMEM;
	return 0;
}

static int bind_filter(struct plan *plan, const struct rule *rule, const struct site *site,
		       struct plan_step *step, bool *can_pass)
{
	struct filter_binding binding;

	*can_pass = true;
	if (!rule->filter_size)
		return 0;
	if (filter_bind(rule->filter, rule->filter_size, site->fields, site->field_count,
			site_context_count(site), &binding))
		return -ENOMEM;

	AUTO_FREE uint8_t *blob = binding.blob;

	*can_pass = !binding.always_false;
	if (binding.always_false || binding.always_true)
		return 0;
	step->filter = arena_copy(&plan->arena, blob, binding.size);
	step->filter_size = binding.size;
	step->filter_needs_fields = binding.needs_fields;
	return step->filter ? 0 : -ENOMEM;
}

int plan_add(struct plan *plan, struct plan_step step, const struct site *site,
	     struct channel *channel, unsigned int word_size)
{
	bool can_pass;
	int err = bind_filter(plan, &step.trigger->condition.rule, site, &step, &can_pass);

	return err ? err : add_step(plan, step, channel, site, word_size, can_pass);
}

static int add_action(struct plan *plan, const struct program *program,
		      const struct trigger *trigger, const struct action *action)
{
	struct channel *channel = trigger_find_started_channel(trigger, &action->target);
	const struct rule *rule = &trigger->condition.rule;
	AUTO_POSITIONS sites = { 0 };
	int err = channel ? site_index_find(program->site_index, rule->name, &sites) : 0;

	for (size_t i = 0; !err && i < sites.count; i++) {
		uint32_t site = sites.items[i];
		struct plan_step step = { .site = site, .trigger = trigger, .action = action };

		if (allowance_spend(&plan->allowance, rule_cost(rule)))
			return -EDQUOT;
		if (!rule_matches_site(rule, &program->sites[site]))
			continue;
		if (plan->steps.count >= account_limit(program->account, RESOURCE_PLAN_STEPS))
			return quota_deny(program->account, RESOURCE_PLAN_STEPS, plan->steps.count,
					  1);
		err = plan_add(plan, step, &program->sites[site], channel, program->word_size);
	}
	return err;
}

static bool is_per_event(const struct plan *plan, const struct plan_step *step)
{
	const struct channel *channel = plan->channels.items[step->segment];

	return channel && channel->config.per_event;
}

static int compare_keys(const struct plan_step *a, const struct plan_step *b)
{
	if (a->site != b->site)
		return COMPARE(a->site, b->site);
	if (a->segment != b->segment)
		return COMPARE(a->segment, b->segment);
	return strcmp(a->identity, b->identity);
}

static int compare_by_key(const void *left, const void *right)
{
	const struct plan_step *a = left;
	const struct plan_step *b = right;
	int order = compare_keys(a, b);

	return order ? order : COMPARE(a->order, b->order);
}

static int compare_by_turn(const void *left, const void *right)
{
	const struct plan_step *a = left;
	const struct plan_step *b = right;

	if (a->site != b->site)
		return COMPARE(a->site, b->site);
	if (a->first_order != b->first_order)
		return COMPARE(a->first_order, b->first_order);
	return COMPARE(a->order, b->order);
}

/*
 * The per-event policy. The steps for one key are put side by side, and the first to pass skips the
 * others; none after a step without a filter or a scope is ever reached.
 */
void plan_merge(struct plan *plan)
{
	struct plan_step *steps = plan->steps.items;
	size_t kept = 0;

	array_sort(&plan->steps, compare_by_key);
	for (size_t next = 0; next < plan->steps.count;) {
		bool per_event = is_per_event(plan, &steps[next]);
		size_t first = kept;

		steps[kept++] = steps[next++];
		for (; per_event && next < plan->steps.count &&
		       compare_keys(&steps[first], &steps[next]) == 0;
		     next++)
			if (steps[kept - 1].filter || steps[kept - 1].is_scoped)
				steps[kept++] = steps[next];
		for (size_t i = first; i < kept; i++) {
			steps[i].skip = kept - 1 - i;
			steps[i].first_order = steps[first].order;
		}
	}
	plan->steps.count = kept;
	array_sort(&plan->steps, compare_by_turn);
}

/* A step that makes a key is compared with each of its site's, and that is done in one go. */
static int check_rivalries(const struct plan *plan, struct account *account)
{
	uint64_t comparisons = 0;
	size_t first = 0;

	for (size_t next = 0, makers = 0; next < plan->steps.count; next++) {
		const struct plan_step *step = &plan->steps.items[next];

		makers += plan_step_makes_key(step);
		if (next + 1 < plan->steps.count && step[1].site == step->site)
			continue;
		comparisons += makers * (next + 1 - first);
		first = next + 1;
		makers = 0;
	}

	uint64_t steps = comparisons / COMPARISONS_PER_STEP;

	return steps > account_limit(account, RESOURCE_PLAN_STEPS)
		       ? quota_deny(account, RESOURCE_PLAN_STEPS, 0, steps)
		       : 0;
}

int plan_make(struct plan *plan, const struct program *program)
{
	const struct trigger *trigger;

	cds_list_for_each_entry (trigger, &program->registry->triggers, link) {
		if (!trigger_counts_program(trigger, program))
			continue;
		for_each_action (action, trigger) {
			int err = add_action(plan, program, trigger, action);

			if (err)
				return err;
		}
	}
	plan_merge(plan);
	return check_rivalries(plan, program->account);
}

void plan_destroy(struct plan *plan)
{
	free(plan->steps.items);
	free(plan->channels.items);
	arena_release(&plan->arena);
}

struct plan_run plan_run_at(const struct plan *plan, size_t first)
{
	struct plan_run run = { .plan = plan, .steps = &plan->steps.items[first] };

	while (first + run.count < plan->steps.count &&
	       run.steps[run.count].site == run.steps[0].site)
		run.count++;
	return run;
}

bool plan_steps_are_rivals(const struct plan *plan, const struct plan_step *step,
			   const struct plan_step *fixed)
{
	size_t length = strlen(step->key);

	return is_per_event(plan, step) && step->action->amount_type != AMOUNT_HISTOGRAM &&
	       fixed->segment == step->segment && fixed->action &&
	       action_has_fixed_key(fixed->action) && strncmp(fixed->key, step->key, length) == 0 &&
	       fixed->key[length] == '{';
}
