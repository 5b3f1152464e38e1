#include "ctl/trigger/condition.h"

#include "ctl/cli/describe.h"
#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/trigger/rule.h"

static const struct option_spec session_options[] = {
	{ "session", 's', "SESSION", .help = "Only this session (default: any)" },
	{ 0 },
};

static const struct option_spec process_options[] = {
	{ "process-name", 0, "GLOB", .help = "Only commands whose name matches (default: *)" },
	{ 0 },
};

static const struct option_spec threshold_options[] = {
	SESSION_OPTION,
	{ "type", 't', "TYPE", "The channel's type (default: user)", .words = channel_type_words },
	{ "channel", 'c', "CHANNEL", "The channel to watch", .required = true },
	{ "key", 'k', "KEY", "The key itself, not a template", .required = true },
	{ "threshold", 0, "INTEGER", "The total to reach", .required = true },
	{ 0 },
};

static const struct syntax started = { "A session starts", .options = session_options };
static const struct syntax stopped = { "A session stops", .options = session_options };
static const struct syntax exited = { "An attached process exits", .options = process_options };
static const struct syntax threshold = {
	"A key's total reaches a threshold; checked every 250 ms and at each read",
	.options = threshold_options,
};

const struct word condition_words[] = {
	{ "event-rule-matches", TALLY_CONDITION_TYPE_EVENT_RULE_MATCHES, &rule_syntax },
	{ "session-started", TALLY_CONDITION_TYPE_SESSION_STARTED, &started },
	{ "session-stopped", TALLY_CONDITION_TYPE_SESSION_STOPPED, &stopped },
	{ "process-exited", TALLY_CONDITION_TYPE_PROCESS_EXITED, &exited },
	{ "map-value-ge", TALLY_CONDITION_TYPE_MAP_VALUE_GE, &threshold },
	{ 0 },
};

static int parse_rule_condition(const struct client *client, const struct arguments *arguments,
				struct tally_condition **out)
{
	AUTO(tally_event_rule) rule = NULL;
	int status = rule_parse(client, arguments, &rule);

	if (status)
		return status;
	return client_check_at(
		client, arguments->where,
		tally_condition_create_event_rule_matches(client->handle, rule, out));
}

static int parse_threshold_condition(struct client *client, const struct arguments *arguments,
				     struct tally_condition **out)
{
	const char *session = arguments_text(arguments, "session");
	int type = arguments_choice(arguments, "type", TALLY_MAP_CHANNEL_TYPE_USER);
	int64_t total;
	int status = parse_integer_at(arguments_where(arguments, "threshold"), "threshold",
				      arguments_text(arguments, "threshold"), INT64_MIN, INT64_MAX,
				      &total);

	if (!status && !session)
		status = client_implied_session(client, arguments->where, &session);
	if (status)
		return status;
	return client_check_at(
		client, arguments->where,
		tally_condition_create_map_value_ge(client->handle, session, type,
						    arguments_text(arguments, "channel"),
						    arguments_text(arguments, "key"), total, out));
}

int condition_parse(struct client *client, const struct argument *argument,
		    struct tally_condition **out)
{
	const struct arguments *section = argument->section;
	const char *session = arguments_text(section, "session");
	const char *process = arguments_text(section, "process-name");
	struct tally *handle = client->handle;

	switch (argument->choice) {
	case TALLY_CONDITION_TYPE_SESSION_STARTED:
		return client_check_at(
			client, section->where,
			tally_condition_create_session_started(handle, session, out));
	case TALLY_CONDITION_TYPE_SESSION_STOPPED:
		return client_check_at(
			client, section->where,
			tally_condition_create_session_stopped(handle, session, out));
	case TALLY_CONDITION_TYPE_PROCESS_EXITED:
		return client_check_at(client, section->where,
				       tally_condition_create_process_exited(handle, process, out));
	case TALLY_CONDITION_TYPE_MAP_VALUE_GE:
		return parse_threshold_condition(client, section, out);
	default:
		return parse_rule_condition(client, section, out);
	}
}

void condition_describe(const struct tally_condition *condition, const char *implied_session,
			struct arguments *trigger)
{
	enum tally_condition_type type = tally_condition_get_type(condition);
	bool is_threshold = type == TALLY_CONDITION_TYPE_MAP_VALUE_GE;
	struct arguments *section = describe_choice(trigger, "condition", type, NO_DEFAULT);

	if (!section)
		return;
	if (type == TALLY_CONDITION_TYPE_EVENT_RULE_MATCHES)
		rule_describe(tally_condition_get_event_rule(condition), section);
	describe_text(section, "process-name", tally_condition_get_process_name(condition), NULL);
	describe_text(section, "session", tally_condition_get_session_name(condition),
		      is_threshold ? implied_session : NULL);
	if (!is_threshold)
		return;
	describe_choice(section, "type", tally_condition_get_channel_type(condition),
			TALLY_MAP_CHANNEL_TYPE_USER);
	describe_text(section, "channel", tally_condition_get_channel_name(condition), NULL);
	describe_text(section, "key", tally_condition_get_key(condition), NULL);
	describe_integer(section, "threshold", tally_condition_get_threshold(condition));
}
