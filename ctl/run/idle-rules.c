#include "ctl/run/idle-rules.h"

#include "ctl/cli/message.h"

static void warn(const char *prefix, const char *message)
{
	print_line(stderr, "%stallyctl: warning: %s", prefix, message);
}

/* Gives how many it printed. */
static size_t print_findings(const struct tally_explanation *explanation, const char *prefix)
{
	size_t printed = 0;

	for (size_t i = 0; i < tally_explanation_get_finding_count(explanation); i++) {
		const struct tally_finding *finding =
			tally_explanation_get_finding_at_index(explanation, i);

		/* That no process is attached is no news once the command has ended. */
		if (tally_finding_get_type(finding) != TALLY_FINDING_TYPE_NO_PROCESS) {
			warn(prefix, tally_finding_get_message(finding));
			printed++;
		}
	}
	return printed;
}

static const char *why_empty(const struct channel *channel)
{
	bool was_matched = channel->key_count;

	for (size_t i = 0; i < channel->group_count; i++) {
		if (channel->groups[i].entry_count)
			return NULL;
		was_matched |= channel->groups[i].owner_name != NULL;
	}
	if (channel->drop_count)
		return NULL;
	return was_matched ? "the command has such user events, but none occurred, passed the "
			     "filter and added anything"
			   : "the command emitted no user event; is it instrumented with libtally?";
}

int warn_of_idle_rules(const struct client *client, const struct channel *expected,
		       const char *prefix)
{
	AUTO(tally_explanation_set) all = NULL;
	int status = client_check(client, tally_explain_triggers(client->handle, NULL, &all));
	const char *reason = expected ? why_empty(expected) : NULL;
	size_t printed = 0;

	for (size_t i = 0; i < tally_explanation_set_get_count(all); i++)
		printed += print_findings(tally_explanation_set_get_at_index(all, i), prefix);
	if (!status && !printed && reason)
		warn(prefix, reason);
	return status;
}
