#include "ctl/trigger/trigger.h"

#include "ctl/cli/message.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"

/* The options that follow a condition or an action are the table's rows for its part. */
#define SECTION(its_part, text, ...)                                                              \
	(&(const struct syntax){ (text), .tables = { &trigger_option_table }, .part = (its_part), \
				 __VA_ARGS__ })

const struct word condition_words[] = {
	{ "event-rule-matches", TALLY_CONDITION_TYPE_EVENT_RULE_MATCHES,
	  .section = SECTION(PART_RULES, "An event matches a rule") },
	{ "session-started", TALLY_CONDITION_TYPE_SESSION_STARTED,
	  .section = SECTION(PART_SESSION_CONDITION, "A session starts") },
	{ "session-stopped", TALLY_CONDITION_TYPE_SESSION_STOPPED,
	  .section = SECTION(PART_SESSION_CONDITION, "A session stops") },
	{ "process-exited", TALLY_CONDITION_TYPE_PROCESS_EXITED,
	  .section = SECTION(PART_PROCESS_CONDITION, "An attached process exits") },
	{ "map-value-ge", TALLY_CONDITION_TYPE_MAP_VALUE_GE,
	  .section = SECTION(
		  PART_THRESHOLD,
		  "A key's total reaches a threshold; checked every 250 ms and at each read") },
	{ 0 },
};

static const struct word action_words[] = {
	{ "incr-map-value", TALLY_ACTION_TYPE_INCREMENT_MAP_VALUE,
	  .section = SECTION(PART_INCREMENT, "Add to a key") },
	{ "notify", TALLY_ACTION_TYPE_NOTIFY,
	  .section = SECTION(PART_NOTIFY, "Tell `tallyctl listen`") },
	{ "start-session", TALLY_ACTION_TYPE_START_SESSION,
	  .section = SECTION(PART_SESSION_ACTION, "Start a session", SESSION_OPERAND) },
	{ "stop-session", TALLY_ACTION_TYPE_STOP_SESSION,
	  .section = SECTION(PART_SESSION_ACTION, "Stop a session", SESSION_OPERAND) },
	{ 0 },
};

const struct option_spec trigger_options[] = {
	{ "name", 0, "NAME", .help = "The trigger's name; give it before the condition" },
	{ "condition", 0, "CONDITION", "When it fires, followed by its options", condition_words,
	  .required = true },
	{ "action", 0, "ACTION", "What it does, followed by its options", action_words,
	  .repeatable = true, .required = true },
	{ 0 },
};

const struct syntax trigger_syntax = { .options = trigger_options };

static int create_probe(const struct client *client, const struct arguments *arguments,
			enum tally_event_rule_type type, struct tally_event_rule **out)
{
	const char *location = arguments_text(arguments, "location");

	if (arguments_find(arguments, "name"))
		return REFUSE(arguments_where(arguments, "name"),
			      "a probe takes no --name; --event-name names its event");
	if (!location)
		return REFUSE(arguments->where, "a probe needs --location=LOCATION");
	return client_check_at(
		client, arguments_where(arguments, "location"),
		tally_event_rule_create_probe(client->handle, type, location,
					      arguments_text(arguments, "event-name"), out));
}

static int create_rule(const struct client *client, const struct arguments *arguments,
		       struct tally_event_rule **out)
{
	enum tally_event_rule_type type = arguments_choice(arguments, "type", 0);
	const char *name = arguments_text(arguments, "name");
	const struct argument *stray =
		arguments_find(arguments, "location") ?: arguments_find(arguments, "event-name");

	if (rule_part(type) == PART_PROBE_RULE)
		return create_probe(client, arguments, type, out);
	if (stray)
		return REFUSE(stray->where, "only a kprobe or a uprobe takes --%s",
			      stray->option->name);
	if (rule_part(type) == PART_PMU_RULE && !name)
		return REFUSE(arguments->where, "--type=kernel:pmu needs --name=EVENT");
	return client_check_at(client, arguments_where(arguments, "name"),
			       tally_event_rule_create(client->handle, type, name, out));
}

static int create_rule_condition(const struct client *client, const struct arguments *section,
				 struct tally_condition **out)
{
	AUTO(tally_event_rule) rule = NULL;
	int status =
		create_rule(client, section, &rule) ?: options_set(client, section, rule, NULL);

	if (status)
		return status;
	return client_check_at(
		client, section->where,
		tally_condition_create_event_rule_matches(client->handle, rule, out));
}

static int find_session(struct client *client, const struct arguments *section,
			const char **session)
{
	*session = arguments_text(section, "session");
	return *session ? EXIT_OK : client_implied_session(client, section->where, session);
}

static int create_threshold(struct client *client, const struct arguments *section,
			    struct tally_condition **out)
{
	const char *session = NULL;
	int type = arguments_choice(section, "type", TALLY_MAP_CHANNEL_TYPE_USER);
	int64_t total;
	int status =
		parse_integer_at(arguments_where(section, "threshold"), "threshold",
				 arguments_text(section, "threshold"), INT64_MIN, INT64_MAX, &total)
			?: find_session(client, section, &session);

	if (status)
		return status;
	return client_check_at(
		client, section->where,
		tally_condition_create_map_value_ge(client->handle, session, type,
						    arguments_text(section, "channel"),
						    arguments_text(section, "key"), total, out));
}

static int create_condition(struct client *client, const struct argument *argument,
			    struct tally_condition **out)
{
	const struct arguments *section = argument->section;
	const char *session = arguments_text(section, "session");
	const char *process = arguments_text(section, "process-name");
	enum tally_error error;

	switch (argument->choice) {
	case TALLY_CONDITION_TYPE_SESSION_STARTED:
		error = tally_condition_create_session_started(client->handle, session, out);
		break;
	case TALLY_CONDITION_TYPE_SESSION_STOPPED:
		error = tally_condition_create_session_stopped(client->handle, session, out);
		break;
	case TALLY_CONDITION_TYPE_PROCESS_EXITED:
		error = tally_condition_create_process_exited(client->handle, process, out);
		break;
	case TALLY_CONDITION_TYPE_MAP_VALUE_GE:
		return create_threshold(client, section, out);
	default:
		return create_rule_condition(client, section, out);
	}
	return client_check_at(client, section->where, error);
}

static int create_action(struct client *client, const struct argument *argument,
			 const struct tally_event_rule *rule, struct tally_action **out)
{
	const struct arguments *section = argument->section;
	const char *key = arguments_text(section, "key");
	const char *session = NULL;
	int status = argument->choice == TALLY_ACTION_TYPE_NOTIFY
			     ? EXIT_OK
			     : find_session(client, section, &session);
	enum tally_error error;

	if (status)
		return status;
	switch (argument->choice) {
	case TALLY_ACTION_TYPE_NOTIFY:
		error = tally_action_create_notify(client->handle, out);
		break;
	case TALLY_ACTION_TYPE_START_SESSION:
		error = tally_action_create_start_session(client->handle, session, out);
		break;
	case TALLY_ACTION_TYPE_STOP_SESSION:
		error = tally_action_create_stop_session(client->handle, session, out);
		break;
	default:
		error = tally_action_create_increment_map_value(
			client->handle, session,
			arguments_choice(section, "type", rule_channel_type(rule)),
			arguments_text(section, "channel"), key, out);
	}
	if (error == TALLY_ERR_KEY_TEMPLATE)
		return client_check_text(client, arguments_where(section, "key"), error, key);
	return client_check_at(client, section->where, error);
}

static int add_action(struct client *client, const struct argument *argument,
		      struct tally_trigger *trigger)
{
	const struct tally_condition *condition = tally_trigger_get_condition(trigger);
	AUTO(tally_action) action = NULL;
	int status =
		create_action(client, argument, tally_condition_get_event_rule(condition), &action);

	if (!status)
		status = options_set(client, argument->section, NULL, action);
	return status
		       ?: client_check_at(client, argument->where,
					  tally_trigger_add_action(trigger, action));
}

int trigger_parse(struct client *client, const struct arguments *arguments,
		  struct tally_trigger **trigger)
{
	AUTO(tally_condition) condition = NULL;
	const char *name = arguments_text(arguments, "name");
	int status = create_condition(client, arguments_find(arguments, "condition"), &condition);

	if (!status)
		status = client_check(client,
				      tally_trigger_create(client->handle, condition, trigger));
	if (!status && name)
		status = client_check_at(client, arguments_where(arguments, "name"),
					 tally_trigger_set_name(*trigger, name));
	FOR_EACH_ARGUMENT (action, arguments, "action")
		status = status ? status : add_action(client, action, *trigger);
	return status;
}

/* 0, which has no options, for a @type that only a newer daemon has. */
static enum trigger_part part_of(const struct word *words, int type)
{
	const struct word *word = word_find(words, type);

	return word ? word->section->part : 0;
}

static enum trigger_part condition_part(const struct tally_condition *condition)
{
	enum trigger_part part = part_of(condition_words, tally_condition_get_type(condition));
	const struct tally_event_rule *rule = tally_condition_get_event_rule(condition);

	return part == PART_RULES ? rule_part(tally_event_rule_get_type(rule)) : part;
}

struct arguments *trigger_describe(const struct tally_trigger *trigger, const char *implied_session)
{
	const struct tally_condition *condition = tally_trigger_get_condition(trigger);
	struct option_reader reader = { condition, .implied_session = implied_session };
	struct arguments *arguments = arguments_new("trigger", &trigger_syntax, NULL);

	describe_text(arguments, "name", tally_trigger_get_name(trigger), NULL);
	reader.section = describe_choice(arguments, "condition",
					 tally_condition_get_type(condition), NO_DEFAULT);
	options_get(reader, condition_part(condition));
	for (size_t i = 0; (reader.action = tally_trigger_get_action_at_index(trigger, i)); i++) {
		enum tally_action_type type = tally_action_get_type(reader.action);

		reader.section = describe_choice(arguments, "action", type, NO_DEFAULT);
		options_get(reader, part_of(action_words, type));
	}
	return arguments;
}

void record_trigger(struct json_object *record, const struct tally_trigger *trigger)
{
	const struct tally_condition *condition = tally_trigger_get_condition(trigger);
	struct option_reader reader = { condition, .record = record_child(record, "condition") };
	struct json_object *actions = record_list(record, "actions");

	record_word(reader.record, "type", condition_words, tally_condition_get_type(condition));
	if (condition_part(condition) & PART_RULES)
		reader.record = record_child(reader.record, "rule");
	options_get(reader, condition_part(condition));
	for (size_t i = 0; (reader.action = tally_trigger_get_action_at_index(trigger, i)); i++) {
		enum tally_action_type type = tally_action_get_type(reader.action);

		reader.record = list_add_record(actions);
		record_word(reader.record, "type", action_words, type);
		options_get(reader, part_of(action_words, type));
	}
}
