#include <inttypes.h>
#include <string.h>

#include "libctl/control/argument.h"
#include "libctl/control/trigger/parts.h"
#include "proto/fixed-limits.h"
#include "rules/field.h"
#include "rules/key-template.h"
#include "rules/trigger.h"

struct tally_action *action_create(struct tally *handle, const Rpc__Action *message)
{
	AUTO_FREE struct tally_action *action = calloc(1, sizeof(*action));

	if (!action)
		return NULL;
	action->message = message_clone(message);
	if (!action->message)
		return NULL;
	action->handle = handle_ref(handle);
	return TAKE(action);
}

void tally_action_destroy(struct tally_action *action)
{
	if (!action)
		return;
	message_free(action->message);
	handle_unref(action->handle);
	free(action);
}

enum tally_error check_key_template(struct tally *handle, const char *text, bool has_event)
{
	struct key_template_error fault;

	if (!text)
		return fail(handle, TALLY_ERR_INVALID, "the key template is missing");
	if (!key_template_check(text, has_event, &fault))
		return fail_at(handle, TALLY_ERR_KEY_TEMPLATE, fault.offset, fault.reason);
	return TALLY_OK;
}

static enum tally_error finish(struct tally *handle, const Rpc__Action *message,
			       struct tally_action **out)
{
	if (!handle || !out)
		return fail(handle, TALLY_ERR_INVALID,
			    "an action needs a handle, and a place to go");
	struct tally_action *action = action_create(handle, message);

	if (!action)
		return fail_memory(handle);
	*out = action;
	return TALLY_OK;
}

enum tally_error tally_action_create_increment_map_value(struct tally *handle, const char *session,
							 enum tally_map_channel_type channel_type,
							 const char *channel,
							 const char *key_template,
							 struct tally_action **action)
{
	Rpc__Action message = RPC__ACTION__INIT;
	enum tally_error err = check_channel_name(handle, session, channel_type, channel);

	if (!err)
		err = check_key_template(handle, key_template, true);
	if (err)
		return err;
	message.type = RPC__ACTION_TYPE__ACTION_TYPE_INCREMENT_MAP_VALUE;
	message.session = to_wire(session);
	message.channel_type = (Rpc__ChannelType)channel_type;
	message.channel = to_wire(channel);
	message.key_template = to_wire(key_template);
	return finish(handle, &message, action);
}

enum tally_error tally_action_create_notify(struct tally *handle, struct tally_action **action)
{
	Rpc__Action message = RPC__ACTION__INIT;

	message.type = RPC__ACTION_TYPE__ACTION_TYPE_NOTIFY;
	return finish(handle, &message, action);
}

static enum tally_error create_for_session(struct tally *handle, Rpc__ActionType type,
					   const char *session, struct tally_action **action)
{
	Rpc__Action message = RPC__ACTION__INIT;
	enum tally_error err = check_session_name(handle, session);

	message.type = type;
	message.session = to_wire(session);
	return err ? err : finish(handle, &message, action);
}

enum tally_error tally_action_create_start_session(struct tally *handle, const char *session,
						   struct tally_action **action)
{
	return create_for_session(handle, RPC__ACTION_TYPE__ACTION_TYPE_START_SESSION, session,
				  action);
}

enum tally_error tally_action_create_stop_session(struct tally *handle, const char *session,
						  struct tally_action **action)
{
	return create_for_session(handle, RPC__ACTION_TYPE__ACTION_TYPE_STOP_SESSION, session,
				  action);
}

static enum tally_error check_increment(const struct tally_action *action)
{
	if (!action)
		return fail(NULL, TALLY_ERR_INVALID, "the action is NULL");
	if (action->message->type != RPC__ACTION_TYPE__ACTION_TYPE_INCREMENT_MAP_VALUE)
		return fail(action->handle, TALLY_ERR_INVALID,
			    "only an increment can have fields, an amount or a histogram");
	return TALLY_OK;
}

static enum tally_error check_context_field(struct tally *handle, const char *field)
{
	enum context_field found;

	if (context_field_find(field, CONTEXT_COUNT, &found))
		return TALLY_OK;
	return fail(handle, TALLY_ERR_INVALID, "unknown context field '%s'; the nearest is '%s'",
		    field, context_field_nearest(field, CONTEXT_COUNT));
}

static enum tally_error check_field(const struct tally_action *action, const char *field)
{
	enum tally_error err = check_increment(action);

	if (!err)
		err = check_text(action->handle, "field name", field, LIMIT_NAME_LENGTH);
	if (err)
		return err;
	if (*field == '$')
		return check_context_field(action->handle, field);
	if (!field_name_is_valid(field))
		return fail(action->handle, TALLY_ERR_INVALID,
			    "'%s' is no field name: that is a C identifier, or " CONTEXT_PREFIX
			    "NAME",
			    field);
	return TALLY_OK;
}

enum tally_error tally_action_add_by_field(struct tally_action *action, const char *field)
{
	char *fields[LIMIT_LABELS];
	enum tally_error err = check_field(action, field);

	if (err)
		return err;
	Rpc__Action next = *action->message;

	if (next.n_by == LIMIT_LABELS)
		return fail(action->handle, TALLY_ERR_LIMIT,
			    "a key can be made from at most %d fields", LIMIT_LABELS);
	for (size_t i = 0; i < next.n_by; i++) {
		if (strcmp(field_label(next.by[i]), field_label(field)) == 0)
			return fail(action->handle, TALLY_ERR_INVALID,
				    "the key would have the label '%s' twice", field_label(field));
		fields[i] = next.by[i];
	}
	fields[next.n_by++] = to_wire(field);
	next.by = fields;
	return part_update(action, &next);
}

/* A shallow copy of the message that has lost its earlier amount. */
static Rpc__Action with_amount(const struct tally_action *action, Rpc__AmountType type,
			       const char *field)
{
	Rpc__Action next = *action->message;

	next.amount_type = type;
	next.amount = 0;
	next.amount_field = to_wire(field);
	next.n_buckets = 0;
	return next;
}

enum tally_error tally_action_set_amount(struct tally_action *action, int64_t amount)
{
	enum tally_error err = check_increment(action);

	if (err)
		return err;
	Rpc__Action next = with_amount(action, RPC__AMOUNT_TYPE__AMOUNT_TYPE_CONSTANT, NULL);

	next.amount = amount;
	return part_update(action, &next);
}

enum tally_error tally_action_set_amount_field(struct tally_action *action, const char *field)
{
	enum tally_error err = check_field(action, field);

	if (err)
		return err;
	Rpc__Action next = with_amount(action, RPC__AMOUNT_TYPE__AMOUNT_TYPE_FIELD, field);

	return part_update(action, &next);
}

enum tally_error tally_action_set_histogram(struct tally_action *action, const char *field,
					    const int64_t *bounds, size_t count)
{
	enum tally_error err = check_field(action, field);

	if (err)
		return err;
	if (count && !bounds)
		return fail_argument(action->handle);
	if (count > LIMIT_BUCKETS)
		return fail(action->handle, TALLY_ERR_LIMIT,
			    "a histogram can have at most %d bucket bounds", LIMIT_BUCKETS);
	for (size_t i = 1; i < count; i++)
		if (bounds[i - 1] >= bounds[i])
			return fail(action->handle, TALLY_ERR_INVALID,
				    "bucket bounds have to ascend, but %" PRId64
				    " follows %" PRId64,
				    bounds[i], bounds[i - 1]);
	Rpc__Action next = with_amount(action, RPC__AMOUNT_TYPE__AMOUNT_TYPE_HISTOGRAM, field);

	next.buckets = (int64_t *)bounds;
	next.n_buckets = count;
	return part_update(action, &next);
}

enum tally_error tally_action_set_unit(struct tally_action *action, const char *unit)
{
	enum tally_error err = check_increment(action);

	if (!err)
		err = check_text(action->handle, "unit", unit, LIMIT_UNIT_LENGTH);
	if (err)
		return err;
	if (unit_fault(unit))
		return fail(action->handle, TALLY_ERR_INVALID, "%s", unit_fault(unit));
	Rpc__Action next = *action->message;

	next.unit = to_wire(unit);
	return part_update(action, &next);
}

enum tally_error tally_action_set_description(struct tally_action *action, const char *description)
{
	enum tally_error err = check_increment(action);

	if (!err)
		err = check_text(action->handle, "description", description,
				 LIMIT_DESCRIPTION_LENGTH);
	if (err)
		return err;
	if (description_fault(description))
		return fail(action->handle, TALLY_ERR_INVALID, "%s",
			    description_fault(description));
	Rpc__Action next = *action->message;

	next.description = to_wire(description);
	return part_update(action, &next);
}

enum tally_error tally_action_set_rate_policy(struct tally_action *action,
					      enum tally_rate_policy policy, uint64_t n)
{
	if (!action || (unsigned int)policy > TALLY_RATE_POLICY_ONCE_AFTER_N)
		return fail_argument(action ? action->handle : NULL);
	if (policy != TALLY_RATE_POLICY_ALWAYS && !n)
		return fail(action->handle, TALLY_ERR_INVALID,
			    "the N of a rate policy has to be above 0");
	action->message->rate_policy = (Rpc__RatePolicy)policy;
	action->message->rate = policy == TALLY_RATE_POLICY_ALWAYS ? 0 : n;
	return TALLY_OK;
}

enum tally_action_type tally_action_get_type(const struct tally_action *action)
{
	return action ? (enum tally_action_type)action->message->type : 0;
}

const char *tally_action_get_session_name(const struct tally_action *action)
{
	return action ? from_wire(action->message->session) : NULL;
}

enum tally_map_channel_type tally_action_get_channel_type(const struct tally_action *action)
{
	return action ? (enum tally_map_channel_type)action->message->channel_type : 0;
}

const char *tally_action_get_channel_name(const struct tally_action *action)
{
	return action ? from_wire(action->message->channel) : NULL;
}

const char *tally_action_get_key_template(const struct tally_action *action)
{
	return action ? from_wire(action->message->key_template) : NULL;
}

size_t tally_action_get_by_field_count(const struct tally_action *action)
{
	return action ? action->message->n_by : 0;
}

const char *tally_action_get_by_field_at_index(const struct tally_action *action, size_t index)
{
	return action && index < action->message->n_by ? action->message->by[index] : NULL;
}

enum tally_amount_type tally_action_get_amount_type(const struct tally_action *action)
{
	return action ? (enum tally_amount_type)action->message->amount_type : 0;
}

int64_t tally_action_get_amount(const struct tally_action *action)
{
	return action ? action->message->amount : 0;
}

const char *tally_action_get_amount_field(const struct tally_action *action)
{
	return action ? from_wire(action->message->amount_field) : NULL;
}

size_t tally_action_get_bucket_count(const struct tally_action *action)
{
	return action ? action->message->n_buckets : 0;
}

int64_t tally_action_get_bucket_at_index(const struct tally_action *action, size_t index)
{
	return action && index < action->message->n_buckets ? action->message->buckets[index] : 0;
}

const char *tally_action_get_unit(const struct tally_action *action)
{
	return action ? from_wire(action->message->unit) : NULL;
}

const char *tally_action_get_description(const struct tally_action *action)
{
	return action ? from_wire(action->message->description) : NULL;
}

enum tally_rate_policy tally_action_get_rate_policy(const struct tally_action *action)
{
	return action ? (enum tally_rate_policy)action->message->rate_policy : 0;
}

uint64_t tally_action_get_rate(const struct tally_action *action)
{
	return action ? action->message->rate : 0;
}
