#include "ctl/trigger/trigger.h"

#include "ctl/cli/describe.h"
#include "ctl/trigger/action.h"
#include "ctl/trigger/condition.h"

const struct option_spec trigger_options[] = {
	{ "name", 0, "NAME", .help = "The trigger's name; give it before the condition" },
	{ "condition", 0, "CONDITION", "When it fires, followed by its options", condition_words,
	  .required = true },
	{ "action", 0, "ACTION", "What it does, followed by its options", action_words,
	  .repeatable = true, .required = true },
	{ 0 },
};

const struct syntax trigger_syntax = { .options = trigger_options };

int trigger_parse(struct client *client, const struct arguments *arguments,
		  struct tally_trigger **trigger)
{
	AUTO(tally_condition) condition = NULL;
	const char *name = arguments_text(arguments, "name");
	int status = condition_parse(client, arguments_find(arguments, "condition"), &condition);

	if (!status)
		status = client_check(client,
				      tally_trigger_create(client->handle, condition, trigger));
	if (!status && name)
		status = client_check_at(client, arguments_where(arguments, "name"),
					 tally_trigger_set_name(*trigger, name));
	FOR_EACH_ARGUMENT (action, arguments, "action")
		status = status ? status : action_parse(client, action, *trigger);
	return status;
}

struct arguments *trigger_describe(const struct tally_trigger *trigger, const char *implied_session)
{
	const struct tally_condition *condition = tally_trigger_get_condition(trigger);
	struct arguments *arguments = arguments_new("trigger", &trigger_syntax, NULL);

	describe_text(arguments, "name", tally_trigger_get_name(trigger), NULL);
	condition_describe(condition, implied_session, arguments);
	for (size_t i = 0; i < tally_trigger_get_action_count(trigger); i++)
		action_describe(tally_trigger_get_action_at_index(trigger, i),
				tally_condition_get_event_rule(condition), implied_session,
				arguments);
	return arguments;
}
