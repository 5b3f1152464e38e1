#include "sessiond/model/plan.h"

#include <errno.h>

#include "base/digest.h"
#include "sessiond/model/declaration.h"
#include "sessiond/model/defaults.h"
#include "sessiond/model/gauge-rules.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/scope.h"
#include "sessiond/model/user-pairs.h"

/* That take about as long as making a step does. */
#define COMPARISONS_PER_STEP 64

bool trigger_counts_program(const struct trigger *trigger, const struct program *program)
{
	return trigger_has_rule(trigger, RULE_USER_TRACEPOINT) &&
	       realm_covers(trigger->owner.realm, program->uid) &&
	       scope_has_program(trigger, program);
}

bool trigger_has_events_of(const struct trigger *trigger, const struct program *program)
{
	for (size_t i = 0; i < program->site_count; i++)
		if (rule_matches_site(&trigger->condition.rule, &program->sites[i]))
			return true;
	return false;
}

bool trigger_may_count_program(const struct trigger *trigger, const struct program *program)
{
	return trigger_has_user_scope(trigger) &&
	       realm_covers(trigger->owner.realm, program->uid) &&
	       scope_is_in_doubt(trigger, program);
}

/* Where a step is being placed. */
struct placing {
	struct plan *plan;
	struct channel *channel;
	const struct trigger *trigger;
	const struct site *site;
};

/* The key exists even if the site lacks the action's amount, and so only counts drops. */
static int place_fixed_key(const struct placing *placing, struct plan_step *step)
{
	struct channel *channel = placing->channel;
	const char *labels[LIMIT_LABELS];
	struct key *key;
	int err = keys_admit_fixed(&channel->keys, step->key, &key);

	channel_touch(channel);
	if (err == -ENOSPC && step->action)
		plan_step_drop(step, channel->keys.drop_reason);
	if (err || !step->action)
		return err == -ENOSPC ? 0 : err;

	struct metric declared = plan_step_metric(step, labels);

	step->slot = key->slot;
	step->metric = key_metric(key);
	step->metric_id = key->series->owner->id;
	err = declare_metric(channel, key->series->owner, &declared, placing->trigger,
			     step->action);
	if (key_kind(key)->detail || units_conflict(declared.unit, key_metric(key)->unit))
		plan_step_drop(step, DROP_WRONG_FIELD_TYPE);
	else
		gauge_rules_note_step(channel, key->series->owner);
	return err;
}

/* Binds the step again, as if its action had the bounds of @metric. */
static int adopt_bounds(const struct placing *placing, struct plan_step *step,
			const struct metric *metric)
{
	struct arena *arena = &placing->plan->arena;
	struct action *action = arena_copy(arena, step->action, sizeof(*action));

	if (!action)
		return -ENOMEM;
	action->bucket_count = metric->bound_count;
	action->buckets = arena_copy(arena, metric->bounds, metric->bound_count * sizeof(int64_t));
	action->real_bucket_count = metric->real_bound_count;
	action->real_buckets =
		arena_copy(arena, metric->real_bounds, metric->real_bound_count * sizeof(double));
	step->action = action;
	return action->buckets && action->real_buckets
		       ? plan_bind(placing->plan, step, placing->site)
		       : -ENOMEM;
}

static int place_records(const struct placing *placing, struct plan_step *step)
{
	struct channel *channel = placing->channel;
	const char *labels[LIMIT_LABELS];
	struct metric declared = plan_step_metric(step, labels);
	struct schema schema = { 0 };
	int err = declare_record_metric(channel, &declared, placing->trigger, step->action,
					&schema.owner);

	if (!err && !declared.label_count) {
		err = keys_admit_series(&channel->keys, &declared, "");
		channel_touch(channel);
	}
	if (err == -ENOSPC) {
		plan_step_drop(step, channel->keys.drop_reason);
		return 0;
	}
	if (err || !schema.owner || !schema.owner->is_declared)
		return err;
	step->metric_id = schema.owner->id;
	schema.form = schema.owner->form;
	if ((schema.form != metric_form(&declared) && declared.kind != METRIC_HISTOGRAM) ||
	    units_conflict(declared.unit, schema.owner->metric.unit)) {
		plan_step_drop(step, DROP_WRONG_FIELD_TYPE);
		return 0;
	}
	if (schema.form != metric_form(&declared) &&
	    adopt_bounds(placing, step, &schema.owner->metric))
		return -ENOMEM;
	gauge_rules_note_step(channel, schema.owner);
	schema.id = step->schema;
	schema.unit = unit_find(declared.unit);
	for (size_t i = 0; i < declared.label_count; i++) {
		schema.label_types[i] = step->labels[i].type;
		schema.label_decodings[i] =
			placing->site->provider ? DECODE_NOTHING : step->labels[i].decoding;
	}
	return declare_schema(channel, schema);
}

static bool needs_two_areas(const struct plan_step *step)
{
	return step->action && (action_statistic(step->action) || step->action->real_bucket_count ||
				step->amount.type == FIELD_DOUBLE);
}

uint64_t pairing_id(const struct trigger *trigger, const struct channel *channel)
{
	uint64_t digest =
		digest_number(digest_number(DIGEST_START, trigger->id), channel ? channel->id : 0);

	return rule_is_paired(&trigger->condition.rule) ? digest | 1 : 0;
}

int plan_add_beginning(struct plan *plan, const struct trigger *trigger, const struct since *since,
		       const struct site *site, uint32_t position, struct channel *channel)
{
	struct plan_step step = { .site = position,
				  .trigger_id = trigger->id,
				  .rule = &trigger->condition.rule,
				  .pairing = pairing_id(trigger, channel),
				  .begins = since };

	return plan_bind_beginning(plan, &step, site) ?: plan_append(plan, step, channel);
}

int plan_add(struct plan *plan, const struct trigger *trigger, const struct action *action,
	     const struct site *site, uint32_t position, struct channel *channel,
	     unsigned int word_size, bool has_two_areas)
{
	struct plan_step step = { .site = position,
				  .trigger_id = trigger->id,
				  .rule = &trigger->condition.rule,
				  .action = action,
				  .pairing = pairing_id(trigger, channel),
				  .per_event = channel && channel->config.per_event };
	struct placing placing = { plan, channel, trigger, site };
	int err = plan_bind(plan, &step, site) ?: channel ? declarations_review(channel) : 0;

	if (err || !channel)
		return err ?: plan_append(plan, step, NULL);
	if (!channel_bits_for(channel, word_size))
		plan_step_drop(&step, DROP_NARROW_PROCESS);
	else if (!has_two_areas && needs_two_areas(&step))
		plan_step_drop(&step, DROP_WRONG_FIELD_TYPE);
	else if (!step.schema && *step.key)
		err = place_fixed_key(&placing, &step);
	else if (step.action && !step.never_passes)
		err = place_records(&placing, &step);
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

static int add_trigger(struct plan *plan, const struct program *program,
		       const struct trigger *trigger, struct allowance *allowance)
{
	int err = 0;

	if (trigger->condition.rule.since_count)
		return user_pairs_plan(plan, trigger, program, allowance);
	for_each_action (action, trigger)
		if (!err && !action_is_amendment(&trigger->condition.rule, action))
			err = add_action(plan, program, trigger, action, allowance);
	return err;
}

/*
 * For orphans that may descend from the rule's process. Its series are made, so that they can be
 * marked, and each event that it would count is a drop.
 */
static int add_doubtful_trigger(struct plan *plan, const struct program *program,
				const struct trigger *trigger, struct allowance *allowance)
{
	size_t kept = plan->steps.count;
	int err = add_trigger(plan, program, trigger, allowance);

	for (size_t i = kept; i < plan->steps.count; i++) {
		struct plan_step step = plan->steps.items[i];

		if (step.begins)
			continue;
		/* The filter of a pair's end may read what its beginning would have kept. */
		if (step.half) {
			step.filter = NULL;
			step.filter_size = 0;
			step.filter_needs_fields = false;
		}
		plan_step_drop(&step, SEGMENT_UNCERTAIN_SLOT);
		step.half = NULL;
		step.pairing = 0;
		plan->steps.items[kept++] = step;
	}
	plan->steps.count = kept;
	return err;
}

void plan_declare_series(const struct trigger *trigger, const struct program *program)
{
	struct allowance allowance = allowance_begin(program->account);
	struct plan plan = { 0 };

	(void)add_trigger(&plan, program, trigger, &allowance);
	plan_destroy(&plan);
}

int plan_make(struct plan *plan, const struct program *program)
{
	struct allowance allowance = allowance_begin(program->account);
	const struct trigger *trigger;

	cds_list_for_each_entry (trigger, &program->registry->triggers, link) {
		int err = 0;

		if (trigger_counts_program(trigger, program))
			err = add_trigger(plan, program, trigger, &allowance);
		else if (trigger_may_count_program(trigger, program))
			err = add_doubtful_trigger(plan, program, trigger, &allowance);
		if (err)
			return err;
	}

	int err = defaults_plan(plan, program, &allowance);

	if (err)
		return err;
	plan_merge(plan);

	/* The steps that overlap are found later, in one go. */
	uint64_t steps = plan_count_comparisons(plan) / COMPARISONS_PER_STEP;

	return steps > account_limit(program->account, RESOURCE_PLAN_STEPS)
		       ? quota_deny(program->account, RESOURCE_PLAN_STEPS, 0, steps)
		       : 0;
}
