#include "sessiond/model/plan.h"

#include <errno.h>

#include "sessiond/model/registry.h"

/* That take about as long as making a step does. */
#define COMPARISONS_PER_STEP 64

bool trigger_counts_program(const struct trigger *trigger, const struct program *program)
{
	return trigger_has_rule(trigger, RULE_USER_TRACEPOINT) &&
	       realm_covers(trigger->owner.realm, program->uid);
}

/* The key exists even if the site lacks the action's amount, and so only counts drops. */
static int place_fixed_key(struct plan_step *step, struct channel *channel)
{
	const char *labels[LIMIT_LABELS];
	struct key *key;
	int err = keys_admit_fixed(&channel->keys, step->key, &key);

	if (err == -ENOSPC && step->action)
		plan_step_drop(step, channel->keys.drop_reason);
	if (err || !step->action)
		return err == -ENOSPC ? 0 : err;
	step->slot = key->slot;
	step->metric = key_metric(key);
	return channel_declare_key(channel, key, plan_step_metric(step, labels));
}

static int declare_schema(const struct plan_step *step, struct channel *channel)
{
	const char *labels[LIMIT_LABELS];
	struct metric metric = plan_step_metric(step, labels);
	struct schema schema = { .id = step->schema };

	for (size_t i = 0; i < metric.label_count; i++)
		schema.label_types[i] = step->labels[i].type;
	return channel_declare_schema(channel, &metric, schema);
}

static bool needs_two_areas(const struct plan_step *step)
{
	return step->action && (action_statistic(step->action) || step->action->real_bucket_count ||
				step->amount.type == FIELD_DOUBLE);
}

int plan_add(struct plan *plan, const struct trigger *trigger, const struct action *action,
	     const struct site *site, uint32_t position, struct channel *channel,
	     unsigned int word_size, bool has_two_areas)
{
	struct plan_step step = { .site = position,
				  .trigger_id = trigger->id,
				  .rule = &trigger->condition.rule,
				  .action = action,
				  .per_event = channel && channel->config.per_event };
	int err = plan_bind(plan, &step, site);

	if (err || !channel)
		return err ?: plan_append(plan, step, NULL);
	if (!channel_bits_for(channel, word_size))
		plan_step_drop(&step, DROP_NARROW_PROCESS);
	else if (!has_two_areas && needs_two_areas(&step))
		plan_step_drop(&step, DROP_WRONG_FIELD_TYPE);
	else if (!step.schema && *step.key)
		err = place_fixed_key(&step, channel);
	else if (step.action && !step.never_passes)
		err = declare_schema(&step, channel);
	return err ?: plan_append(plan, step, channel);
}

static int add_action(struct plan *plan, const struct program *program,
		      const struct trigger *trigger, const struct action *action,
		      struct allowance *allowance)
{
	struct channel *channel = trigger_find_started_channel(trigger, &action->target);
	const struct rule *rule = &trigger->condition.rule;
	AUTO_POSITIONS sites = { 0 };
	int err = channel ? site_index_find(program->site_index, rule->name, &sites) : 0;

	for (size_t i = 0; !err && i < sites.count; i++) {
		const struct site *site = &program->sites[sites.items[i]];

		if (allowance_spend(allowance, rule_cost(rule)))
			return -EDQUOT;
		if (!rule_matches_site(rule, site))
			continue;
		if (plan->steps.count >= account_limit(program->account, RESOURCE_PLAN_STEPS))
			return quota_deny(program->account, RESOURCE_PLAN_STEPS, plan->steps.count,
					  1);
		err = plan_add(plan, trigger, action, site, sites.items[i], channel,
			       program->word_size, program_has_two_areas(program));
	}
	return err;
}

int plan_make(struct plan *plan, const struct program *program)
{
	struct allowance allowance = allowance_begin(program->account);
	const struct trigger *trigger;

	cds_list_for_each_entry (trigger, &program->registry->triggers, link) {
		if (!trigger_counts_program(trigger, program))
			continue;
		for_each_action (action, trigger) {
			int err = add_action(plan, program, trigger, action, &allowance);

			if (err)
				return err;
		}
	}
	plan_merge(plan);

	/* The steps that overlap are found later, in one go. */
	uint64_t steps = plan_count_comparisons(plan) / COMPARISONS_PER_STEP;

	return steps > account_limit(program->account, RESOURCE_PLAN_STEPS)
		       ? quota_deny(program->account, RESOURCE_PLAN_STEPS, 0, steps)
		       : 0;
}
