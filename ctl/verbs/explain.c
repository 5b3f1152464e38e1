#include <inttypes.h>
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/verbs/verb.h"

/* NULL if it was removed in the meantime. */
static const struct tally_trigger *find_trigger(const struct tally_trigger_set *triggers,
						const struct tally_explanation *explanation)
{
	for (size_t i = 0; i < tally_trigger_set_get_count(triggers); i++) {
		const struct tally_trigger *trigger = tally_trigger_set_get_at_index(triggers, i);

		if (tally_trigger_get_owner_uid(trigger) ==
			    tally_explanation_get_owner_uid(explanation) &&
		    strcmp(tally_trigger_get_name(trigger),
			   tally_explanation_get_trigger_name(explanation)) == 0)
			return trigger;
	}
	return NULL;
}

static char *describe_activity(const struct tally_explanation *explanation,
			       const struct tally_event_rule *rule)
{
	uint64_t firings = tally_explanation_get_firing_count(explanation);
	uint64_t sites = tally_explanation_get_site_count(explanation);
	uint64_t processes = tally_explanation_get_process_count(explanation);

	if (!rule)
		return text_format("fired %" PRIu64 " time%s", firings, plural(firings, "s"));
	if (tally_event_rule_get_type(rule) != TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT)
		return text_format("on the kernel event %s", tally_event_rule_get_name(rule));
	return text_format("matches %" PRIu64 " site%s in %" PRIu64 " process%s", sites,
			   plural(sites, "s"), processes, plural(processes, "es"));
}

static void print_explanation(const struct tally_explanation *explanation,
			      const struct tally_trigger *trigger)
{
	AUTO_FREE char *activity = describe_activity(
		explanation, tally_condition_get_event_rule(tally_trigger_get_condition(trigger)));

	print_line(stdout, "%s (owner %s): %s, %s", tally_trigger_get_name(trigger),
		   tally_trigger_get_owner_name(trigger),
		   tally_explanation_is_bound(explanation) ? "bound" : "not bound", activity);
	for (size_t i = 0; i < tally_explanation_get_finding_count(explanation); i++)
		print_line(stdout, "  %s",
			   tally_finding_get_message(
				   tally_explanation_get_finding_at_index(explanation, i)));
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_explanation_set) explanations = NULL;
	AUTO(tally_trigger_set) triggers = NULL;
	int status = client_connect(client);

	if (status)
		return status;

	enum tally_error error =
		tally_explain_triggers(client->handle, arguments->operands[0], &explanations);

	if (!error)
		error = tally_list_triggers(client->handle, &triggers);
	if (error)
		return client_check(client, error);
	for (size_t i = 0; i < tally_explanation_set_get_count(explanations); i++) {
		const struct tally_explanation *explanation =
			tally_explanation_set_get_at_index(explanations, i);
		const struct tally_trigger *trigger = find_trigger(triggers, explanation);

		if (trigger)
			print_explanation(explanation, trigger);
	}
	if (!tally_explanation_set_get_count(explanations))
		puts("There are no triggers, so nothing is counted.");
	return EXIT_OK;
}

const struct verb verb_explain = {
	.name = "explain",
	.syntax = { "Say what each trigger matches, or why it counts nothing",
		    .operands = "[TRIGGER]", .max_operands = 1 },
	.example = "tallyctl explain by-route",
	.run = run,
};
