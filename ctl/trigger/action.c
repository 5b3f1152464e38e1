#include "ctl/trigger/action.h"

#include <inttypes.h>
#include <string.h>

#include "ctl/cli/describe.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/trigger/increment.h"
#include "ctl/trigger/rule.h"

#define RATE_OPTION                                                                       \
	{                                                                                 \
		"rate-policy", 0, "POLICY",                                               \
			.help = "every:N or once-after:N firings; not with an event rule" \
	}

const struct word rate_words[] = {
	{ "every", .value = TALLY_RATE_POLICY_EVERY_N },
	{ "once-after", .value = TALLY_RATE_POLICY_ONCE_AFTER_N },
	{ 0 },
};

static const struct option_spec increment_options[] = {
	SESSION_OPTION,
	{ "type", 't', "TYPE", "The channel's type (default: the event's)",
	  .words = channel_type_words },
	{ "channel", 'c', "CHANNEL", "The channel to count in", .required = true },
	{ "key", 'k', "TEMPLATE", "May hold {event_name} and {provider_name}", .required = true },
	INCREMENT_OPTIONS,
	RATE_OPTION,
	{ 0 },
};

static const struct option_spec notify_options[] = { RATE_OPTION, { 0 } };
static const struct option_spec session_options[] = { SESSION_OPTION, RATE_OPTION, { 0 } };

static const struct syntax increment = { "Add to a key", .options = increment_options };
static const struct syntax notify = { "Tell `tallyctl listen`", .options = notify_options };
static const struct syntax start = { "Start a session", session_options, SESSION_OPERAND };
static const struct syntax stop = { "Stop a session", session_options, SESSION_OPERAND };

const struct word action_words[] = {
	{ "incr-map-value", TALLY_ACTION_TYPE_INCREMENT_MAP_VALUE, &increment },
	{ "notify", TALLY_ACTION_TYPE_NOTIFY, &notify },
	{ "start-session", TALLY_ACTION_TYPE_START_SESSION, &start },
	{ "stop-session", TALLY_ACTION_TYPE_STOP_SESSION, &stop },
	{ 0 },
};

static int parse_rate(const struct client *client, const struct argument *argument,
		      struct tally_action *action)
{
	const char *text = argument->text;
	const char *colon = strchr(text, ':');
	int64_t rate;

	if (!colon || !read_integer(colon + 1, &rate) || rate < 1)
		return REFUSE(
			argument->where,
			"--rate-policy takes every:N or once-after:N, with N above 0, not '%s'",
			text);

	AUTO_FREE char *name = must(strndup(text, colon - text));
	const struct word *policy = parse_word(argument->where, "rate-policy", name, rate_words);

	if (!policy)
		return EXIT_USAGE;
	return client_check_at(client, argument->where,
			       tally_action_set_rate_policy(action, policy->value, rate));
}

static int usual_channel_type(const struct tally_event_rule *rule)
{
	return rule ? (int)rule_channel_type(rule) : TALLY_MAP_CHANNEL_TYPE_USER;
}

static int create_increment(const struct client *client, const struct arguments *section,
			    const char *session, const struct tally_event_rule *rule,
			    struct tally_action **action)
{
	const char *key = arguments_text(section, "key");
	int type = arguments_choice(section, "type", usual_channel_type(rule));
	enum tally_error error = tally_action_create_increment_map_value(
		client->handle, session, type, arguments_text(section, "channel"), key, action);

	return error ? client_check_text(client,
					 error == TALLY_ERR_KEY_TEMPLATE
						 ? arguments_where(section, "key")
						 : section->where,
					 error, key)
		     : increment_parse(client, section, *action);
}

/* *@action is the caller's even after a failure. */
static int create(struct client *client, const struct argument *argument,
		  const struct tally_event_rule *rule, struct tally_action **action)
{
	struct tally *handle = client->handle;
	const char *session = arguments_text(argument->section, "session");

	if (argument->choice == TALLY_ACTION_TYPE_NOTIFY)
		return client_check_at(client, argument->where,
				       tally_action_create_notify(handle, action));

	int status = session ? EXIT_OK : client_implied_session(client, argument->where, &session);

	if (status)
		return status;
	if (argument->choice == TALLY_ACTION_TYPE_INCREMENT_MAP_VALUE)
		return create_increment(client, argument->section, session, rule, action);
	return client_check_at(client, argument->where,
			       argument->choice == TALLY_ACTION_TYPE_START_SESSION
				       ? tally_action_create_start_session(handle, session, action)
				       : tally_action_create_stop_session(handle, session, action));
}

int action_parse(struct client *client, const struct argument *argument,
		 struct tally_trigger *trigger)
{
	const struct tally_condition *condition = tally_trigger_get_condition(trigger);
	const struct argument *rate = arguments_find(argument->section, "rate-policy");
	AUTO(tally_action) action = NULL;
	int status = create(client, argument, tally_condition_get_event_rule(condition), &action);

	if (!status && rate)
		status = parse_rate(client, rate, action);
	return status ? status
		      : client_check_at(client, argument->where,
					tally_trigger_add_action(trigger, action));
}

void action_describe(const struct tally_action *action, const struct tally_event_rule *rule,
		     const char *implied_session, struct arguments *trigger)
{
	enum tally_action_type type = tally_action_get_type(action);
	enum tally_rate_policy policy = tally_action_get_rate_policy(action);
	struct arguments *section = describe_choice(trigger, "action", type, NO_DEFAULT);

	if (!section)
		return;
	describe_text(section, "session", tally_action_get_session_name(action), implied_session);
	if (type == TALLY_ACTION_TYPE_INCREMENT_MAP_VALUE) {
		describe_choice(section, "type", tally_action_get_channel_type(action),
				usual_channel_type(rule));
		describe_text(section, "channel", tally_action_get_channel_name(action), NULL);
		describe_text(section, "key", tally_action_get_key_template(action), NULL);
		increment_describe(action, section);
	}
	if (policy != TALLY_RATE_POLICY_ALWAYS) {
		AUTO_FREE char *rate = text_format("%s:%" PRIu64, word_text(rate_words, policy),
						   tally_action_get_rate(action));

		describe_text(section, "rate-policy", rate, NULL);
	}
}
