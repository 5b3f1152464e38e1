#include "libctl/control/trigger/trigger.h"

#include <string.h>

#include "base/array.h"
#include "libctl/control/argument.h"
#include "libctl/control/call.h"
#include "libctl/control/trigger/explanation.h"
#include "libctl/control/trigger/parts.h"
#include "libctl/control/user-name.h"
#include "proto/fixed-limits.h"

struct tally_trigger {
	struct tally *handle;
	char *name; /* or NULL */
	uid_t owner_uid;
	bool of_administrator;
	char *owner_name; /* or NULL */
	struct tally_condition *condition;
	ARRAY(struct tally_action *) actions;
};

struct tally_trigger_set {
	ARRAY(struct tally_trigger *) triggers;
};

DEFINE_AUTO(tally_trigger, tally_trigger_destroy)
DEFINE_AUTO(tally_trigger_set, tally_trigger_set_destroy)

static struct tally_trigger *trigger_create(struct tally *handle, const Rpc__Condition *condition)
{
	AUTO(tally_trigger) trigger = calloc(1, sizeof(*trigger));

	if (!trigger)
		return NULL;
	trigger->handle = handle_ref(handle);
	trigger->owner_uid = (uid_t)-1;
	trigger->condition = condition_create(condition);
	return trigger->condition ? TAKE(trigger) : NULL;
}

static bool append_action(struct tally_trigger *trigger, const Rpc__Action *action)
{
	return array_append_new(&trigger->actions, action_create(trigger->handle, action));
}

enum tally_error tally_trigger_create(struct tally *handle, const struct tally_condition *condition,
				      struct tally_trigger **trigger)
{
	if (!handle || !condition || !trigger)
		return fail_argument(handle);
	struct tally_trigger *made = trigger_create(handle, condition->message);

	if (!made)
		return fail_memory(handle);
	*trigger = made;
	return TALLY_OK;
}

void tally_trigger_destroy(struct tally_trigger *trigger)
{
	if (!trigger)
		return;
	array_destroy(&trigger->actions, tally_action_destroy);
	tally_condition_destroy(trigger->condition);
	handle_unref(trigger->handle);
	free(trigger->owner_name);
	free(trigger->name);
	free(trigger);
}

enum tally_error tally_trigger_set_name(struct tally_trigger *trigger, const char *name)
{
	if (!trigger)
		return fail_argument(NULL);
	enum tally_error err = check_trigger_name(trigger->handle, name);

	if (err)
		return err;
	char *copy = strdup(name);

	if (!copy)
		return fail_memory(trigger->handle);
	free(trigger->name);
	trigger->name = copy;
	return TALLY_OK;
}

static bool is_increment(const Rpc__Action *action)
{
	return action->type == RPC__ACTION_TYPE__ACTION_TYPE_INCREMENT_MAP_VALUE;
}

/* These two give NULL, or why the action does not suit the condition. */
static const char *misfit_with_rule(const Rpc__Action *action, const Rpc__EventRule *rule)
{
	bool user_rule = rule->type == RPC__EVENT_RULE_TYPE__EVENT_RULE_TYPE_USER_TRACEPOINT;
	bool user_channel = action->channel_type == RPC__CHANNEL_TYPE__CHANNEL_TYPE_USER;

	if (!is_increment(action))
		return "a trigger on an event rule can only increment map values";
	if (action->rate_policy != RPC__RATE_POLICY__RATE_POLICY_ALWAYS)
		return "a trigger on an event rule counts every event, so it takes no rate policy";
	if (user_rule != user_channel)
		return user_rule ? "user events can only be counted in a user channel"
				 : "kernel events can only be counted in a kernel channel";
	if (rule->type == RPC__EVENT_RULE_TYPE__EVENT_RULE_TYPE_KERNEL_PMU &&
	    (action->n_by || action->amount_type != RPC__AMOUNT_TYPE__AMOUNT_TYPE_ONE))
		return "a PMU event is only counted: it takes no field, amount or histogram";
	return NULL;
}

static const char *misfit_without_rule(const Rpc__Action *action)
{
	if (!is_increment(action))
		return NULL;
	if (action->n_by || *action->amount_field)
		return "only an event has fields, and this trigger has no event rule";
	if (action->channel_type != RPC__CHANNEL_TYPE__CHANNEL_TYPE_USER)
		return "a trigger without an event rule adds to the shared group, which only a "
		       "user channel has";
	return NULL;
}

enum tally_error tally_trigger_add_action(struct tally_trigger *trigger,
					  const struct tally_action *action)
{
	if (!trigger || !action)
		return fail_argument(trigger ? trigger->handle : NULL);
	struct tally *handle = trigger->handle;
	const Rpc__EventRule *rule = trigger->condition->message->rule;
	const Rpc__Action *message = action->message;
	const char *misfit = rule ? misfit_with_rule(message, rule) : misfit_without_rule(message);

	if (misfit)
		return fail(handle, TALLY_ERR_INVALID, "%s", misfit);
	if (trigger->actions.count == LIMIT_ACTIONS)
		return fail(handle, TALLY_ERR_LIMIT, "a trigger can have at most %d actions",
			    LIMIT_ACTIONS);
	enum tally_error err = is_increment(message)
				       ? check_key_template(handle, message->key_template, rule)
				       : TALLY_OK;

	if (err)
		return err;
	return append_action(trigger, message) ? TALLY_OK : fail_memory(handle);
}

enum tally_error trigger_to_wire(struct tally *handle, const struct tally_trigger *trigger,
				 Rpc__Trigger *message)
{
	if (!trigger->actions.count)
		return fail(handle, TALLY_ERR_INVALID, "a trigger needs at least one action");
	Rpc__Action **actions = calloc(trigger->actions.count, sizeof(void *));

	if (!actions)
		return fail_memory(handle);
	for (size_t i = 0; i < trigger->actions.count; i++)
		actions[i] = ((const struct tally_action *)trigger->actions.items[i])->message;
	message->name = to_wire(trigger->name);
	message->condition = trigger->condition->message;
	message->n_actions = trigger->actions.count;
	message->actions = actions;
	return TALLY_OK;
}

enum tally_error tally_add_trigger(struct tally *handle, const struct tally_trigger *trigger,
				   struct tally_explanation **explanation)
{
	Rpc__Trigger body = RPC__TRIGGER__INIT;
	AUTO(reply) reply = NULL;

	if (!handle || !trigger)
		return fail_argument(handle);
	enum tally_error err = trigger_to_wire(handle, trigger, &body);

	if (err)
		return err;
	err = call(handle, REQUEST(ADD_TRIGGER, add_trigger, &body), RPC__REPLY__BODY_EXPLANATIONS,
		   &reply);
	free(body.actions);
	if (err || !explanation)
		return err;
	if (reply->message->explanations->n_explanations != 1)
		return fail_reply(handle, "it does not explain the new trigger");
	*explanation = explanation_take(reply->message->explanations);
	return TALLY_OK;
}

static enum tally_error remove_trigger(struct tally *handle, const char *name, const uid_t *owner)
{
	Rpc__TriggerName body = RPC__TRIGGER_NAME__INIT;
	enum tally_error err = check_trigger_name(handle, name);

	body.name = to_wire(name);
	body.has_owner = owner != NULL;
	body.owner_uid = owner ? *owner : 0;
	return err ? err : call_for_status(handle, REQUEST(REMOVE_TRIGGER, remove_trigger, &body));
}

enum tally_error tally_remove_trigger(struct tally *handle, const char *name)
{
	return remove_trigger(handle, name, NULL);
}

enum tally_error tally_remove_trigger_of_user(struct tally *handle, const char *name, uid_t owner)
{
	return remove_trigger(handle, name, &owner);
}

static struct tally_trigger *trigger_from_wire(struct tally *handle, const Rpc__Trigger *message)
{
	AUTO(tally_trigger) trigger = trigger_create(handle, message->condition);

	if (!trigger)
		return NULL;
	trigger->name = strdup(message->name);
	trigger->owner_uid = message->owner_uid;
	trigger->of_administrator = message->of_administrator;
	trigger->owner_name = user_name(handle, message->owner_uid);
	if (!trigger->name || !trigger->owner_name)
		return NULL;
	for (size_t i = 0; i < message->n_actions; i++)
		if (!append_action(trigger, message->actions[i]))
			return NULL;
	return TAKE(trigger);
}

static bool has_condition(const Rpc__Trigger *trigger)
{
	const Rpc__Condition *condition = trigger->condition;

	return condition &&
	       (condition->rule ||
		condition->type != RPC__CONDITION_TYPE__CONDITION_TYPE_EVENT_RULE_MATCHES);
}

enum tally_error tally_list_triggers(struct tally *handle, struct tally_trigger_set **triggers)
{
	AUTO(reply) reply = NULL;

	if (!handle || !triggers)
		return fail_argument(handle);
	enum tally_error err = call(handle, REQUEST(LIST_TRIGGERS, list_triggers, EMPTY_BODY),
				    RPC__REPLY__BODY_TRIGGERS, &reply);

	if (err)
		return err;
	const Rpc__Triggers *listed = reply->message->triggers;
	AUTO(tally_trigger_set) set = calloc(1, sizeof(*set));

	if (!set)
		return fail_memory(handle);
	for (size_t i = 0; i < listed->n_triggers; i++) {
		if (!has_condition(listed->triggers[i]))
			return fail_reply(handle, "a trigger has no condition");
		if (!array_append_new(&set->triggers,
				      trigger_from_wire(handle, listed->triggers[i])))
			return fail_memory(handle);
	}
	*triggers = TAKE(set);
	return TALLY_OK;
}

const char *tally_trigger_get_name(const struct tally_trigger *trigger)
{
	return trigger ? trigger->name : NULL;
}

uid_t tally_trigger_get_owner_uid(const struct tally_trigger *trigger)
{
	return trigger ? trigger->owner_uid : (uid_t)-1;
}

bool tally_trigger_is_of_administrator(const struct tally_trigger *trigger)
{
	return trigger && trigger->of_administrator;
}

const char *tally_trigger_get_owner_name(const struct tally_trigger *trigger)
{
	return trigger ? trigger->owner_name : NULL;
}

const struct tally_condition *tally_trigger_get_condition(const struct tally_trigger *trigger)
{
	return trigger ? trigger->condition : NULL;
}

size_t tally_trigger_get_action_count(const struct tally_trigger *trigger)
{
	return trigger ? trigger->actions.count : 0;
}

const struct tally_action *tally_trigger_get_action_at_index(const struct tally_trigger *trigger,
							     size_t index)
{
	return trigger ? array_at(&trigger->actions, index) : NULL;
}

size_t tally_trigger_set_get_count(const struct tally_trigger_set *set)
{
	return set ? set->triggers.count : 0;
}

const struct tally_trigger *tally_trigger_set_get_at_index(const struct tally_trigger_set *set,
							   size_t index)
{
	return set ? array_at(&set->triggers, index) : NULL;
}

void tally_trigger_set_destroy(struct tally_trigger_set *set)
{
	if (!set)
		return;
	array_destroy(&set->triggers, tally_trigger_destroy);
	free(set);
}
