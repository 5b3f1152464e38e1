#include "ctl/config/warnings.h"

#include <string.h>

#include "ctl/cli/message.h"

/* An event may be unknown only because its program has yet to start, as at boot. */
static bool is_wrong_name(const struct tally_finding *finding)
{
	enum tally_finding_type type = tally_finding_get_type(finding);

	return type == TALLY_FINDING_TYPE_NO_SESSION || type == TALLY_FINDING_TYPE_NO_CHANNEL ||
	       type == TALLY_FINDING_TYPE_UNKNOWN_FIELD ||
	       type == TALLY_FINDING_TYPE_WRONG_FIELD_TYPE;
}

/* With a NULL @name, any trigger. */
static bool has_new_trigger(const struct tally_change_set *changes, const char *name)
{
	for (size_t i = 0; i < tally_change_set_get_count(changes); i++) {
		const struct tally_change *change = tally_change_set_get_at_index(changes, i);
		enum tally_change_type type = tally_change_get_type(change);

		if (tally_change_get_object(change) == TALLY_CHANGE_OBJECT_TRIGGER &&
		    (type == TALLY_CHANGE_TYPE_ADDED || type == TALLY_CHANGE_TYPE_REPLACED) &&
		    (!name || strcmp(tally_change_get_name(change), name) == 0))
			return true;
	}
	return false;
}

static void warn_of_trigger(const struct tally_explanation *explanation,
			    const struct tally_change_set *changes)
{
	const char *name = tally_explanation_get_trigger_name(explanation);

	for (size_t i = 0; i < tally_explanation_get_finding_count(explanation); i++) {
		const struct tally_finding *finding =
			tally_explanation_get_finding_at_index(explanation, i);

		if (is_wrong_name(finding) && has_new_trigger(changes, name))
			WARN("trigger %s: %s", name, tally_finding_get_message(finding));
	}
}

void warn_of_wrong_names(const struct client *client, const struct tally_change_set *changes)
{
	AUTO(tally_explanation_set) all = NULL;

	/* The load has succeeded, whatever becomes of this request. */
	if (!has_new_trigger(changes, NULL) || tally_explain_triggers(client->handle, NULL, &all))
		return;
	for (size_t i = 0; i < tally_explanation_set_get_count(all); i++) {
		const struct tally_explanation *explanation =
			tally_explanation_set_get_at_index(all, i);

		/* Another user's may have the same name. Behind --via, ours has any UID. */
		if (client->command || tally_explanation_get_owner_uid(explanation) == geteuid())
			warn_of_trigger(explanation, changes);
	}
}
