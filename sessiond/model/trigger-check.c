#include "sessiond/model/trigger-check.h"

#include <string.h>
#include <tally/level.h>

#include "base/nearest.h"
#include "base/scoped.h"
#include "kernel/pmu/spelling.h"
#include "rules/field.h"
#include "rules/filter/program.h"
#include "rules/key-template.h"
#include "rules/probe-location.h"
#include "sessiond/model/name.h"

#define invalid(...) refuse(refusal, REFUSAL_INVALID, __VA_ARGS__)

static int check_count(const char *what, size_t count, size_t limit, struct refusal *refusal)
{
	if (count > limit)
		return refuse(refusal, REFUSAL_LIMIT, "too many %s: %zu, and the limit is %zu",
			      what, count, limit);
	return 0;
}

static int check_pattern(const char *pattern, struct refusal *refusal)
{
	return check_count("bytes in a name pattern", strlen(pattern), LIMIT_PATTERN_LENGTH,
			   refusal);
}

int key_check(const char *key, struct refusal *refusal)
{
	if (!*key)
		return invalid("the key is empty");
	return check_count("bytes in the key", strlen(key), LIMIT_KEY_LENGTH, refusal);
}

static int check_globs(const struct rule *rule, struct refusal *refusal)
{
	if (check_pattern(rule->name, refusal) ||
	    check_count("exclusions", rule->exclusion_count, LIMIT_EXCLUSIONS, refusal))
		return REFUSED;
	for (size_t i = 0; i < rule->exclusion_count; i++)
		if (check_pattern(rule->exclusions[i], refusal))
			return REFUSED;
	return 0;
}

static int check_user_rule(const struct rule *rule, struct refusal *refusal)
{
	if (rule->level > TALLY_LEVEL_DEBUG)
		return invalid("there is no log level %u; they go from 0 to %d", rule->level,
			       TALLY_LEVEL_DEBUG);
	if (rule->scope_pid || rule->from_exec || *rule->scope_cgroup)
		return invalid("only a kernel event rule can be scoped to a process or a cgroup");
	return check_globs(rule, refusal);
}

/* Whether this machine has the events is for the consumer to say. */
static int check_pmu_rule(const struct rule *rule, struct refusal *refusal)
{
	AUTO_FREE struct pmu_spelling *spelling = NULL;
	struct pmu_fault fault;

	if (rule->exclusion_count || rule->level_match != LEVEL_ANY || rule->filter_size)
		return invalid(
			"a kernel:pmu rule takes no exclusion, log level or filter, since the "
			"kernel gives only totals (scope it to a process or a cgroup)");
	if (pmu_spelling_parse(rule->name, strlen(rule->name), &spelling, &fault))
		return invalid("%s", fault.text);
	return 0;
}

static int check_probe_rule(const struct rule *rule, struct refusal *refusal)
{
	struct probe_location location;
	const char *fault = probe_location_parse(rule->type, rule->location, &location);

	if (fault)
		return invalid("'%.600s' is no location for the probe: %s", rule->location, fault);
	if (rule->type == RULE_KERNEL_UPROBE && *location.path != '/')
		return invalid("the path '%.600s' is not absolute", location.path);
	if (rule->exclusion_count)
		return invalid("a probe takes no exclusion");
	return name_check("event", rule->name, refusal);
}

static int check_scope(const struct rule *rule, struct refusal *refusal)
{
	if (rule->scope_pid > INT32_MAX || (rule->from_exec && !rule->scope_pid))
		return invalid("the rule's scope is not a process");
	if (!*rule->scope_cgroup)
		return 0;
	if (rule->scope_pid)
		return invalid("a rule can be scoped to a process or to a cgroup, but not to both");
	if (*rule->scope_cgroup != '/')
		return invalid("the cgroup's path '%.600s' is not absolute", rule->scope_cgroup);
	return check_count("bytes in the cgroup's path", strlen(rule->scope_cgroup),
			   LIMIT_PATH_LENGTH, refusal);
}

/* The consumer is privileged, and opens the paths that a kernel rule names. */
static int check_kernel_rule(const struct trigger *trigger, struct refusal *refusal)
{
	const struct rule *rule = &trigger->condition.rule;

	if (trigger->owner.realm != REALM_ADMINISTRATORS)
		return refuse(refusal, REFUSAL_PERMISSION,
			      "only administrators can count kernel events "
			      "(join the group 'tally', or use 'tallyctl run')");
	if (check_scope(rule, refusal))
		return REFUSED;
	if (rule->type == RULE_KERNEL_PMU)
		return check_pmu_rule(rule, refusal);
	if (rule->level_match != LEVEL_ANY)
		return invalid("kernel events have no log level");
	return rule_type_is_probe(rule->type) ? check_probe_rule(rule, refusal)
					      : check_globs(rule, refusal);
}

static int check_rule(const struct trigger *trigger, struct refusal *refusal)
{
	const struct rule *rule = &trigger->condition.rule;
	const char *fault;

	if (rule_type_is_kernel(rule->type) ? check_kernel_rule(trigger, refusal)
					    : check_user_rule(rule, refusal))
		return REFUSED;
	if (*rule->location && !rule_type_is_probe(rule->type))
		return invalid("only a kprobe or a uprobe has a location");
	if (rule->filter_size && !filter_verify(rule->filter, rule->filter_size, &fault))
		return invalid("the filter program is not valid: %s", fault);
	return 0;
}

static int check_channel_target(const struct target *target, struct refusal *refusal)
{
	return name_check("session", target->session, refusal) ||
	       name_check("channel", target->channel, refusal);
}

static int check_condition(const struct trigger *trigger, struct refusal *refusal)
{
	const struct condition *condition = &trigger->condition;

	switch (condition->type) {
	case CONDITION_EVENT_RULE_MATCHES:
		return check_rule(trigger, refusal);
	case CONDITION_PROCESS_EXITED:
		return check_pattern(condition->process_name, refusal);
	case CONDITION_MAP_VALUE_GE:
		return check_channel_target(&condition->target, refusal) ||
		       check_count("bytes in the key", strlen(condition->key), KEY_TEXT_MAX,
				   refusal) ||
		       (!*condition->key && invalid("the key is empty"));
	default:
		return *condition->target.session &&
		       name_check("session", condition->target.session, refusal);
	}
}

static int check_field_name(const char *name, unsigned int context_count, struct refusal *refusal)
{
	enum context_field context;

	if (check_count("bytes in a field name", strlen(name), LIMIT_NAME_LENGTH, refusal))
		return REFUSED;
	if (field_name_is_valid(name) || context_field_find(name, context_count, &context))
		return 0;
	if (*name != '$')
		return invalid("'%s' is not a field name", name);
	return invalid("there is no context field '%s'; the nearest is '%s'", name,
		       context_field_nearest(name, context_count));
}

static int check_fields(const struct action *action, unsigned int context_count,
			struct refusal *refusal)
{
	if (check_count("fields in a key", action->label_count, LIMIT_LABELS, refusal) ||
	    check_count("buckets", action->bucket_count, LIMIT_BUCKETS, refusal))
		return REFUSED;
	for (size_t i = 0; i < action->label_count; i++) {
		if (check_field_name(action->labels[i], context_count, refusal))
			return REFUSED;
		for (size_t j = 0; j < i; j++)
			if (strcmp(field_label(action->labels[i]),
				   field_label(action->labels[j])) == 0)
				return invalid("the key would have two labels named '%s'",
					       field_label(action->labels[i]));
	}
	if (action->bucket_count && action->amount_type != AMOUNT_HISTOGRAM)
		return invalid("only a histogram has buckets");
	for (size_t i = 1; i < action->bucket_count; i++)
		if (action->buckets[i] <= action->buckets[i - 1])
			return invalid("the buckets' bounds have to ascend");
	return action_reads_amount(action)
		       ? check_field_name(action->amount_field, context_count, refusal)
		       : 0;
}

static int check_increment(const struct trigger *trigger, const struct action *action,
			   struct refusal *refusal)
{
	bool has_event = trigger->condition.type == CONDITION_EVENT_RULE_MATCHES;
	bool from_kernel = trigger_has_kernel_rule(trigger);
	struct key_template_error error;

	if (check_channel_target(&action->target, refusal))
		return REFUSED;
	if (check_count("bytes in the unit", strlen(action->unit), LIMIT_UNIT_LENGTH, refusal) ||
	    check_count("bytes in the description", strlen(action->description),
			LIMIT_DESCRIPTION_LENGTH, refusal))
		return REFUSED;

	const char *fault = unit_fault(action->unit) ?: description_fault(action->description);

	if (fault)
		return invalid("%s", fault);
	if (!key_template_check(action->key_template, has_event, &error))
		return invalid("the key template '%.600s' has, at byte %zu, %s",
			       action->key_template, error.offset + 1, error.reason);
	if (from_kernel && action->target.channel_type != CHANNEL_KERNEL)
		return invalid("kernel events can only be counted in a kernel map channel");
	if (!from_kernel && action->target.channel_type != CHANNEL_USER)
		return invalid(has_event ? "user events can only be counted in a user map channel"
					 : "this condition counts in a shared group, which only a "
					   "user map channel has");
	if (trigger_has_rule(trigger, RULE_KERNEL_PMU) &&
	    (action->label_count || action->amount_type != AMOUNT_ONE))
		return invalid("a kernel:pmu event has no fields, and always adds 1");
	if (!has_event && (action->label_count || action_reads_amount(action)))
		return invalid("only an event has fields to make a key or an amount from");
	return check_fields(action, from_kernel ? CONTEXT_COUNT : CONTEXT_USER_COUNT, refusal);
}

static int check_action(const struct trigger *trigger, const struct action *action,
			struct refusal *refusal)
{
	if (trigger->condition.type == CONDITION_EVENT_RULE_MATCHES) {
		if (action->type != ACTION_INCREMENT)
			return invalid("an event can only increment map values, since it never "
				       "waits for the daemon; watch the value with map-value-ge");
		if (action->rate_policy != RATE_ALWAYS)
			return invalid("an event rule's actions take no rate policy");
	}
	if (action->rate_policy != RATE_ALWAYS && !action->rate)
		return invalid("a rate policy's number has to be above 0");
	if (action->type == ACTION_INCREMENT)
		return check_increment(trigger, action, refusal);
	if (action->type == ACTION_NOTIFY)
		return 0;
	return name_check("session", action->target.session, refusal);
}

int trigger_check(const struct trigger *trigger, struct refusal *refusal)
{
	if ((*trigger->name && name_check("trigger", trigger->name, refusal)) ||
	    check_condition(trigger, refusal) ||
	    check_count("actions", trigger->action_count, LIMIT_ACTIONS, refusal))
		return REFUSED;
	if (!trigger->action_count)
		return invalid("the trigger has no action");
	for_each_action (action, trigger)
		if (check_action(trigger, action, refusal))
			return REFUSED;
	return 0;
}
