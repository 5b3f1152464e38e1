#include "ctl/trigger/action.h"
#include "ctl/trigger/condition.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	{ "name", 0, "NAME", .help = "The trigger's name; give it before the condition" },
	{ "condition", 0, "CONDITION", "When it fires, followed by its options", condition_words,
	  .required = true },
	{ "action", 0, "ACTION", "What it does, followed by its options", action_words,
	  .repeatable = true, .required = true },
	{ 0 },
};

/* *@trigger is the caller's even after a failure. */
static int parse(struct client *client, const struct arguments *arguments,
		 struct tally_trigger **trigger)
{
	AUTO(tally_condition) condition = NULL;
	const char *name = arguments_text(arguments, "name");
	int status = condition_parse(client, arguments_find(arguments, "condition"), &condition);

	if (!status)
		status = client_check(client,
				      tally_trigger_create(client->handle, condition, trigger));
	if (!status && name)
		status = client_check(client, tally_trigger_set_name(*trigger, name));
	FOR_EACH_ARGUMENT (action, arguments, "action")
		status = status ? status : action_parse(client, action, *trigger);
	return status;
}

static void warn_of_findings(const struct tally_explanation *explanation)
{
	for (size_t i = 0; i < tally_explanation_get_finding_count(explanation); i++) {
		const struct tally_finding *finding =
			tally_explanation_get_finding_at_index(explanation, i);

		/* Adding a trigger before its application starts is the usual order. */
		if (tally_finding_get_type(finding) != TALLY_FINDING_TYPE_NO_PROCESS)
			WARN("%s", tally_finding_get_message(finding));
	}
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_trigger) trigger = NULL;
	AUTO(tally_explanation) explanation = NULL;
	int status = parse(client, arguments, &trigger);

	if (!status)
		status = client_connect(client);
	if (!status)
		status = client_check(client,
				      tally_add_trigger(client->handle, trigger, &explanation));
	if (status)
		return status;
	print_line(stdout, "Trigger %s added.", tally_explanation_get_trigger_name(explanation));
	warn_of_findings(explanation);
	return EXIT_OK;
}

const struct verb verb_add_trigger = {
	.name = "add-trigger",
	.syntax = { "Add a rule: a condition, and the actions to take", .options = options },
	.example = "tallyctl add-trigger --name=by-route \\\n"
		   "    --condition=event-rule-matches --type=user --name=http:request \\\n"
		   "    --action=incr-map-value --channel=requests --key=requests --by=route",
	.run = run,
};
