#include "sessiond/messages/trigger.h"

#include <errno.h>

#include "base/scoped.h"
#include "proto/message.h"
#include "sessiond/messages/session.h"
#include "sessiond/model/explain.h"
#include "sessiond/model/trigger-check.h"

DEFINE_AUTO(trigger, trigger_free)

static int parse_rule(const Rpc__EventRule *wire, struct rule *rule, struct refusal *refusal)
{
	if (!wire)
		return refuse(refusal, REFUSAL_INVALID, "the condition has no event rule");
	if (wire_check_enum("event rule type", wire->type, RULE_TYPE_COUNT, refusal) ||
	    wire_check_enum("log level rule", wire->level_match, LEVEL_MATCH_COUNT, refusal))
		return REFUSED;
	if (*wire->filter_text && !wire->filter_program.len)
		return refuse(refusal, REFUSAL_INVALID, "the filter has not been compiled");
	*rule = (struct rule){
		.type = (enum rule_type)wire->type,
		.name = wire->name,
		.exclusions = wire->exclusions,
		.exclusion_count = wire->n_exclusions,
		.level_match = (enum level_match)wire->level_match,
		.level = wire->level,
		.filter = wire->filter_program.data,
		.filter_size = wire->filter_program.len,
		.scope_pid = wire->scope_pid,
		.from_exec = wire->from_exec,
		.scope_cgroup = wire->scope_cgroup,
		.location = wire->location,
	};
	return 0;
}

static int parse_condition(const Rpc__Condition *wire, struct condition *condition,
			   struct refusal *refusal)
{
	if (!wire)
		return refuse(refusal, REFUSAL_INVALID, "the trigger has no condition");
	if (wire_check_enum("condition", wire->type, CONDITION_TYPE_COUNT, refusal))
		return REFUSED;
	*condition = (struct condition){
		.type = (enum condition_type)wire->type,
		.target = { .session = wire->session, .channel = wire->channel },
		.key = wire->key,
		.threshold = wire->threshold,
		.process_name = wire->process_name,
	};
	if (condition->type == CONDITION_EVENT_RULE_MATCHES)
		return parse_rule(wire->rule, &condition->rule, refusal);
	return wire_parse_channel_type(wire->channel_type, &condition->target.channel_type,
				       refusal);
}

static int parse_action(const Rpc__Action *wire, struct action *action, struct refusal *refusal)
{
	if (wire_check_enum("action", wire->type, ACTION_TYPE_COUNT, refusal) ||
	    wire_check_enum("kind of amount", wire->amount_type, AMOUNT_TYPE_COUNT, refusal) ||
	    wire_check_enum("rate policy", wire->rate_policy, RATE_POLICY_COUNT, refusal))
		return REFUSED;
	*action = (struct action){
		.type = (enum action_type)wire->type,
		.target = { .session = wire->session, .channel = wire->channel },
		.key_template = wire->key_template,
		.labels = wire->by,
		.label_count = wire->n_by,
		.amount_type = (enum amount_type)wire->amount_type,
		.amount = wire->amount_type == RPC__AMOUNT_TYPE__AMOUNT_TYPE_CONSTANT ? wire->amount
										      : 1,
		.amount_field = wire->amount_field,
		.buckets = wire->buckets,
		.bucket_count = wire->n_buckets,
		.unit = wire->unit,
		.description = wire->description,
		.rate_policy = (enum rate_policy)wire->rate_policy,
		.rate = wire->rate,
	};
	return wire_parse_channel_type(wire->channel_type, &action->target.channel_type, refusal);
}

static int pack_definition(struct trigger *trigger, Rpc__Trigger anonymous)
{
	anonymous.name = "";
	anonymous.owner_uid = 0;
	anonymous.of_administrator = false;

	uint8_t *bytes =
		arena_new(&trigger->arena, uint8_t, rpc__trigger__get_packed_size(&anonymous));

	if (!bytes)
		return -ENOMEM;
	trigger->definition_size = rpc__trigger__pack(&anonymous, bytes);
	trigger->definition = bytes;
	return 0;
}

int wire_parse_trigger(const Rpc__Trigger *original, struct user owner, struct trigger **out,
		       struct refusal *refusal)
{
	AUTO(trigger) trigger = calloc(1, sizeof(*trigger));
	Rpc__Trigger *wire = trigger ? wire_copy(&trigger->arena, &original->base) : NULL;

	if (!wire)
		return -ENOMEM;
	trigger->wire = wire;
	trigger->name = wire->name;
	trigger->owner = owner;
	trigger->actions = arena_new(&trigger->arena, struct action, wire->n_actions);
	trigger->action_count = wire->n_actions;
	if (!trigger->actions || pack_definition(trigger, *wire))
		return -ENOMEM;
	if (parse_condition(wire->condition, &trigger->condition, refusal))
		return REFUSED;
	for (size_t i = 0; i < wire->n_actions; i++)
		if (parse_action(wire->actions[i], &trigger->actions[i], refusal))
			return REFUSED;
	if (trigger_check(trigger, refusal))
		return REFUSED;
	*out = TAKE(trigger);
	return 0;
}

Rpc__Trigger *wire_trigger(const struct trigger *trigger)
{
	Rpc__Trigger *wire = trigger->wire;

	wire->name = wire_string(trigger->name);
	wire->owner_uid = trigger->owner.uid;
	wire->of_administrator = trigger->owner.realm == REALM_ADMINISTRATORS;
	return wire;
}

int wire_explanation(Rpc__Explanation *wire, struct arena *arena, const struct trigger *trigger,
		     const struct allowance *allowance)
{
	struct explanation explanation;
	int err = explain(trigger, arena, allowance, &explanation);

	if (err)
		return err;
	wire->trigger = wire_string(trigger->name);
	wire->owner_uid = trigger->owner.uid;
	wire->bound = explanation.bound;
	wire->site_count = explanation.site_count;
	wire->process_count = explanation.process_count;
	wire->firing_count = trigger->firing_count;
	wire->findings = wire_new_list(arena, &rpc__finding__descriptor, explanation.finding_count);
	if (!wire->findings)
		return -ENOMEM;
	for (; wire->n_findings < explanation.finding_count; wire->n_findings++) {
		const struct finding *finding = &explanation.findings[wire->n_findings];

		wire->findings[wire->n_findings]->type = (Rpc__FindingType)finding->type;
		wire->findings[wire->n_findings]->message = finding->message;
	}
	return 0;
}
