#include "ctl/run/idle-rules.h"

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"

static void add_warning(struct warnings *warnings, const char *text)
{
	warnings->texts =
		must(reallocarray(warnings->texts, warnings->count + 1, sizeof(*warnings->texts)));
	warnings->texts[warnings->count++] = text_format("%s", text);
}

static void add_findings(struct warnings *warnings, const struct tally_explanation *explanation)
{
	for (size_t i = 0; i < tally_explanation_get_finding_count(explanation); i++) {
		const struct tally_finding *finding =
			tally_explanation_get_finding_at_index(explanation, i);

		/* That no process is attached is no news once the command has ended. */
		if (tally_finding_get_type(finding) != TALLY_FINDING_TYPE_NO_PROCESS)
			add_warning(warnings, tally_finding_get_message(finding));
	}
}

static const char *why_empty(const struct channel *channel)
{
	bool was_matched = channel->key_count;

	if (channel_has_entries(channel) || channel->drop_count)
		return NULL;
	for (size_t i = 0; i < channel->group_count; i++)
		was_matched |= channel->groups[i].owner_name != NULL;
	return was_matched ? "the command has such user events, but none occurred, passed the "
			     "filter and added anything"
			   : "the command emitted no user event; is it instrumented with libtally?";
}

int find_idle_rules(const struct client *client, const struct channel *expected,
		    struct warnings **out)
{
	AUTO(tally_explanation_set) all = NULL;
	int status = client_check(client, tally_explain_triggers(client->handle, NULL, &all));
	const char *reason = expected ? why_empty(expected) : NULL;
	struct warnings *warnings = *out = allocate(1, sizeof(*warnings));

	for (size_t i = 0; i < tally_explanation_set_get_count(all); i++)
		add_findings(warnings, tally_explanation_set_get_at_index(all, i));
	if (!status && !warnings->count && reason)
		add_warning(warnings, reason);
	return status;
}

void warnings_free(struct warnings *warnings)
{
	for (size_t i = 0; i < warnings->count; i++)
		free(warnings->texts[i]);
	free(warnings->texts);
	free(warnings);
}

void warnings_print(const struct warnings *warnings, const char *prefix)
{
	for (size_t i = 0; i < warnings->count; i++)
		print_line(stderr, "%stallyctl: warning: %s", prefix, warnings->texts[i]);
}
