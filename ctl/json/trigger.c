/* Members are named after add-trigger's options. A condition or action has those of its type. */
#include "ctl/json/trigger.h"

#include "ctl/cli/memory.h"
#include "ctl/client/vocabulary.h"
#include "ctl/trigger/action.h"
#include "ctl/trigger/condition.h"
#include "ctl/trigger/rule.h"

static void fill_level(struct json_object *record, const struct tally_event_rule *rule)
{
	enum tally_level_match match = tally_event_rule_get_level_match(rule);
	const char *level = tally_level_name(tally_event_rule_get_level(rule));

	record_text(record, "log_level", match == TALLY_LEVEL_MATCH_ANY ? NULL : level);
	record_flag(record, "or_more_severe", match == TALLY_LEVEL_MATCH_AT_LEAST_AS_SEVERE);
}

static void fill_scope(struct json_object *record, const struct tally_event_rule *rule)
{
	pid_t pid = tally_event_rule_get_process(rule);

	record_integer_if(record, "pid", pid, pid);
	record_flag(record, "from_exec", tally_event_rule_is_from_exec(rule));
	record_text(record, "cgroup", tally_event_rule_get_cgroup(rule));
}

static void fill_exclusions(struct json_object *record, const struct tally_event_rule *rule)
{
	struct json_object *exclusions = record_list(record, "exclude_names");

	for (size_t i = 0; i < tally_event_rule_get_exclusion_count(rule); i++)
		list_add(exclusions, string_new(tally_event_rule_get_exclusion_at_index(rule, i)));
}

static void fill_rule(struct json_object *record, const struct tally_event_rule *rule)
{
	enum tally_event_rule_type type = tally_event_rule_get_type(rule);
	const char *location = tally_event_rule_get_location(rule);
	bool is_pmu = type == TALLY_EVENT_RULE_TYPE_KERNEL_PMU;

	record_word(record, "type", rule_type_words, type);
	record_text(record, location ? "event_name" : "name", tally_event_rule_get_name(rule));
	if (location)
		record_text(record, "location", location);
	else if (!is_pmu)
		fill_exclusions(record, rule);
	if (type == TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT)
		fill_level(record, rule);
	else
		fill_scope(record, rule);
	if (!is_pmu)
		record_text(record, "filter", tally_event_rule_get_filter(rule));
}

static void fill_condition(struct json_object *record, const struct tally_condition *condition)
{
	enum tally_condition_type type = tally_condition_get_type(condition);

	record_word(record, "type", condition_words, type);
	if (type == TALLY_CONDITION_TYPE_EVENT_RULE_MATCHES)
		fill_rule(record_child(record, "rule"), tally_condition_get_event_rule(condition));
	else if (type == TALLY_CONDITION_TYPE_PROCESS_EXITED)
		record_text(record, "process_name", tally_condition_get_process_name(condition));
	else
		record_text(record, "session", tally_condition_get_session_name(condition));
	if (type != TALLY_CONDITION_TYPE_MAP_VALUE_GE)
		return;
	record_text(record, "channel", tally_condition_get_channel_name(condition));
	record_word(record, "channel_type", channel_type_words,
		    tally_condition_get_channel_type(condition));
	record_text(record, "key", tally_condition_get_key(condition));
	record_integer(record, "threshold", tally_condition_get_threshold(condition));
}

static void fill_amount(struct json_object *record, const struct tally_action *action)
{
	enum tally_amount_type type = tally_action_get_amount_type(action);
	const char *field = tally_action_get_amount_field(action);
	bool is_histogram = type == TALLY_AMOUNT_TYPE_HISTOGRAM;

	record_integer_if(record, "amount", !field,
			  type == TALLY_AMOUNT_TYPE_CONSTANT ? tally_action_get_amount(action) : 1);
	record_text(record, "amount_field", is_histogram ? NULL : field);
	record_text(record, "histogram", is_histogram ? field : NULL);

	struct json_object *buckets = record_list(record, "buckets");

	for (size_t i = 0; i < tally_action_get_bucket_count(action); i++)
		list_add(buckets,
			 must(json_object_new_int64(tally_action_get_bucket_at_index(action, i))));
}

static void fill_increment(struct json_object *record, const struct tally_action *action)
{
	record_text(record, "channel", tally_action_get_channel_name(action));
	record_word(record, "channel_type", channel_type_words,
		    tally_action_get_channel_type(action));
	record_text(record, "key", tally_action_get_key_template(action));

	struct json_object *fields = record_list(record, "by");

	for (size_t i = 0; i < tally_action_get_by_field_count(action); i++)
		list_add(fields, string_new(tally_action_get_by_field_at_index(action, i)));
	fill_amount(record, action);
	record_text(record, "unit", tally_action_get_unit(action));
	record_text(record, "description", tally_action_get_description(action));
}

static struct json_object *rate_record(const struct tally_action *action)
{
	enum tally_rate_policy policy = tally_action_get_rate_policy(action);

	if (policy == TALLY_RATE_POLICY_ALWAYS)
		return NULL;

	struct json_object *record = record_new();

	record_word(record, "type", rate_words, policy);
	record_count(record, "count", tally_action_get_rate(action));
	return record;
}

static void fill_action(struct json_object *record, const struct tally_action *action)
{
	enum tally_action_type type = tally_action_get_type(action);

	record_word(record, "type", action_words, type);
	if (type != TALLY_ACTION_TYPE_NOTIFY)
		record_text(record, "session", tally_action_get_session_name(action));
	if (type == TALLY_ACTION_TYPE_INCREMENT_MAP_VALUE)
		fill_increment(record, action);
	record_set(record, "rate_policy", rate_record(action));
}

struct json_object *trigger_identity_record(const struct tally_trigger *trigger)
{
	struct json_object *record = record_new();

	record_text(record, "name", tally_trigger_get_name(trigger));
	record_owner(record, tally_trigger_get_owner_uid(trigger),
		     tally_trigger_get_owner_name(trigger));
	return record;
}

struct json_object *trigger_record(const struct tally_trigger *trigger)
{
	struct json_object *record = trigger_identity_record(trigger);

	fill_condition(record_child(record, "condition"), tally_trigger_get_condition(trigger));

	struct json_object *actions = record_list(record, "actions");

	for (size_t i = 0; i < tally_trigger_get_action_count(trigger); i++)
		fill_action(list_add_record(actions),
			    tally_trigger_get_action_at_index(trigger, i));
	return record;
}
