#include "libctl/control/argument.h"
#include "libctl/control/kernel-events.h"
#include "libctl/control/trigger/location.h"
#include "libctl/control/trigger/parts.h"
#include "proto/fixed-limits.h"

DEFINE_AUTO(tally_condition, tally_condition_destroy)

/* A location that only a newer daemon understands is left as text. */
static bool split_location(struct tally_event_rule *rule)
{
	return !rule->message || !rule_type_is_probe(rule_type_of(rule)) ||
	       location_create(NULL, rule_type_of(rule), rule->message->location,
			       &rule->location) != TALLY_ERR_NO_MEMORY;
}

struct tally_condition *condition_create(const Rpc__Condition *message)
{
	AUTO(tally_condition) condition = calloc(1, sizeof(*condition));

	if (!condition)
		return NULL;
	condition->message = message_clone(message);
	if (!condition->message)
		return NULL;
	condition->rule.message = condition->message->rule;
	return split_location(&condition->rule) ? TAKE(condition) : NULL;
}

void tally_condition_destroy(struct tally_condition *condition)
{
	if (!condition)
		return;
	message_free(condition->message);
	free(condition->rule.location);
	free(condition);
}

/* @err is the outcome of the checks so far. */
static enum tally_error finish(struct tally *handle, enum tally_error err,
			       const Rpc__Condition *message, struct tally_condition **out)
{
	if (err)
		return err;
	if (!handle || !out)
		return fail(handle, TALLY_ERR_INVALID,
			    "a condition needs a handle, and a place to go");
	struct tally_condition *condition = condition_create(message);

	if (!condition)
		return fail_memory(handle);
	*out = condition;
	return TALLY_OK;
}

enum tally_error tally_condition_create_event_rule_matches(struct tally *handle,
							   const struct tally_event_rule *rule,
							   struct tally_condition **condition)
{
	Rpc__Condition message = RPC__CONDITION__INIT;

	if (!rule)
		return fail_argument(handle);
	message.type = RPC__CONDITION_TYPE__CONDITION_TYPE_EVENT_RULE_MATCHES;
	message.rule = rule->message;

	/* A rule that has a handle was checked when it was made. */
	return finish(handle, rule->handle ? TALLY_OK : check_kernel_events(handle, rule->message),
		      &message, condition);
}

static enum tally_error create_for_session(struct tally *handle, Rpc__ConditionType type,
					   const char *session, struct tally_condition **condition)
{
	Rpc__Condition message = RPC__CONDITION__INIT;

	message.type = type;
	message.session = to_wire(session);
	return finish(handle, session ? check_session_name(handle, session) : TALLY_OK, &message,
		      condition);
}

enum tally_error tally_condition_create_session_started(struct tally *handle, const char *session,
							struct tally_condition **condition)
{
	return create_for_session(handle, RPC__CONDITION_TYPE__CONDITION_TYPE_SESSION_STARTED,
				  session, condition);
}

enum tally_error tally_condition_create_session_stopped(struct tally *handle, const char *session,
							struct tally_condition **condition)
{
	return create_for_session(handle, RPC__CONDITION_TYPE__CONDITION_TYPE_SESSION_STOPPED,
				  session, condition);
}

enum tally_error tally_condition_create_process_exited(struct tally *handle, const char *glob,
						       struct tally_condition **condition)
{
	Rpc__Condition message = RPC__CONDITION__INIT;
	enum tally_error err =
		glob ? check_text(handle, "process name", glob, LIMIT_PATTERN_LENGTH) : TALLY_OK;

	message.type = RPC__CONDITION_TYPE__CONDITION_TYPE_PROCESS_EXITED;
	message.process_name = to_wire(glob);
	return finish(handle, err, &message, condition);
}

enum tally_error tally_condition_create_map_value_ge(struct tally *handle, const char *session,
						     enum tally_map_channel_type channel_type,
						     const char *channel, const char *key,
						     int64_t threshold,
						     struct tally_condition **condition)
{
	Rpc__Condition message = RPC__CONDITION__INIT;
	enum tally_error err = check_channel_name(handle, session, channel_type, channel);

	/* A histogram's suffix can take a key past the usual limit, so the daemon judges the
	 * length. */
	if (!err)
		err = check_text(handle, "key", key, LIMIT_CONTROL_REQUEST);
	message.type = RPC__CONDITION_TYPE__CONDITION_TYPE_MAP_VALUE_GE;
	message.session = to_wire(session);
	message.channel_type = (Rpc__ChannelType)channel_type;
	message.channel = to_wire(channel);
	message.key = to_wire(key);
	message.threshold = threshold;
	return finish(handle, err, &message, condition);
}

enum tally_condition_type tally_condition_get_type(const struct tally_condition *condition)
{
	return condition ? (enum tally_condition_type)condition->message->type : 0;
}

const struct tally_event_rule *
tally_condition_get_event_rule(const struct tally_condition *condition)
{
	return condition && condition->rule.message ? &condition->rule : NULL;
}

const char *tally_condition_get_session_name(const struct tally_condition *condition)
{
	return condition ? from_wire(condition->message->session) : NULL;
}

enum tally_map_channel_type
tally_condition_get_channel_type(const struct tally_condition *condition)
{
	return condition ? (enum tally_map_channel_type)condition->message->channel_type : 0;
}

const char *tally_condition_get_channel_name(const struct tally_condition *condition)
{
	return condition ? from_wire(condition->message->channel) : NULL;
}

const char *tally_condition_get_key(const struct tally_condition *condition)
{
	return condition ? from_wire(condition->message->key) : NULL;
}

int64_t tally_condition_get_threshold(const struct tally_condition *condition)
{
	return condition ? condition->message->threshold : 0;
}

const char *tally_condition_get_process_name(const struct tally_condition *condition)
{
	return condition ? from_wire(condition->message->process_name) : NULL;
}
