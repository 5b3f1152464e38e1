#include <inttypes.h>
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/json/document.h"
#include "ctl/json/trigger.h"
#include "ctl/verbs/verb.h"

static const struct word finding_words[] = {
	{ "no-session", .value = TALLY_FINDING_TYPE_NO_SESSION },
	{ "session-stopped", .value = TALLY_FINDING_TYPE_SESSION_STOPPED },
	{ "no-channel", .value = TALLY_FINDING_TYPE_NO_CHANNEL },
	{ "map-full", .value = TALLY_FINDING_TYPE_MAP_FULL },
	{ "no-process", .value = TALLY_FINDING_TYPE_NO_PROCESS },
	{ "unknown-event", .value = TALLY_FINDING_TYPE_UNKNOWN_EVENT },
	{ "excluded", .value = TALLY_FINDING_TYPE_EXCLUDED },
	{ "unknown-field", .value = TALLY_FINDING_TYPE_UNKNOWN_FIELD },
	{ "wrong-field-type", .value = TALLY_FINDING_TYPE_WRONG_FIELD_TYPE },
	{ "key-too-long", .value = TALLY_FINDING_TYPE_KEY_TOO_LONG },
	{ "uncountable", .value = TALLY_FINDING_TYPE_UNCOUNTABLE },
	{ "unknown-key", .value = TALLY_FINDING_TYPE_UNKNOWN_KEY },
	{ "narrow-process", .value = TALLY_FINDING_TYPE_NARROW_PROCESS },
	{ 0 },
};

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

static struct json_object *explanation_record(const struct tally_explanation *explanation,
					      const struct tally_trigger *trigger)
{
	struct json_object *record = trigger_identity_record(trigger);

	record_flag(record, "bound", tally_explanation_is_bound(explanation));
	record_count(record, "sites", tally_explanation_get_site_count(explanation));
	record_count(record, "processes", tally_explanation_get_process_count(explanation));
	record_count(record, "firings", tally_explanation_get_firing_count(explanation));

	struct json_object *findings = record_list(record, "findings");

	for (size_t i = 0; i < tally_explanation_get_finding_count(explanation); i++) {
		const struct tally_finding *finding =
			tally_explanation_get_finding_at_index(explanation, i);
		struct json_object *item = list_add_record(findings);

		record_word(item, "type", finding_words, tally_finding_get_type(finding));
		record_text(item, "message", tally_finding_get_message(finding));
	}
	return record;
}

/* As text if @document is NULL. */
static void explain_each(const struct tally_explanation_set *explanations,
			 const struct tally_trigger_set *triggers, struct document *document)
{
	for (size_t i = 0; i < tally_explanation_set_get_count(explanations); i++) {
		const struct tally_explanation *explanation =
			tally_explanation_set_get_at_index(explanations, i);
		const struct tally_trigger *trigger = find_trigger(triggers, explanation);

		if (trigger && document)
			document_add(document, explanation_record(explanation, trigger));
		else if (trigger)
			print_explanation(explanation, trigger);
	}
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
		return client_check_names(client, error, NULL, arguments->operands[0]);
	if (wants_json(arguments)) {
		struct document document = begin_listing("explain", "triggers");

		explain_each(explanations, triggers, &document);
		document_close(&document);
	} else if (tally_explanation_set_get_count(explanations)) {
		explain_each(explanations, triggers, NULL);
	} else {
		puts("There are no triggers, so nothing is counted.");
	}
	return EXIT_OK;
}

const struct verb verb_explain = {
	.name = "explain",
	.syntax = { "Say what each trigger matches, or why it counts nothing", listing_options,
		    "[TRIGGER]", .max_operands = 1 },
	.example = "tallyctl explain by-route",
	.run = run,
};
