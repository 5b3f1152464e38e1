#include "ctl/trigger/trigger.h"
#include "ctl/verbs/verb.h"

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
	int status = trigger_parse(client, arguments, &trigger);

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
	.syntax = { "Add a rule: a condition, and the actions to take",
		    .options = trigger_options },
	.example = "tallyctl add-trigger --name=by-route \\\n"
		   "    --condition=event-rule-matches --type=user --name=http:request \\\n"
		   "    --action=incr-map-value --channel=requests --key=requests --by=route",
	.run = run,
};
