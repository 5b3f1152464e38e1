#include <string.h>

#include "ctl/client/vocabulary.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	SESSION_OPTION,
	{ "type", 't', "TYPE", "Needed if both types have a channel of this name",
	  .words = channel_type_words },
	{ 0 },
};

/* Leaves @type alone if there is no such channel, which the daemon then reports. */
static int infer_type(const struct tally_session_info *session, const char *wanted,
		      enum tally_map_channel_type *type)
{
	size_t matches = 0;

	for (size_t i = 0; i < tally_session_info_get_channel_count(session); i++) {
		const struct tally_map_channel *channel =
			tally_session_info_get_channel_at_index(session, i);
		const char *name;

		if (!tally_map_channel_get_name(channel, &name) && strcmp(name, wanted) == 0) {
			tally_map_channel_get_type(channel, type);
			matches++;
		}
	}
	if (matches > 1)
		return FAIL(EXIT_USAGE, "a user and a kernel channel are named '%s'; add --type",
			    wanted);
	return EXIT_OK;
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_session_info) info = NULL;
	const char *name = arguments->operands[0];
	enum tally_map_channel_type type =
		arguments_choice(arguments, "type", TALLY_MAP_CHANNEL_TYPE_USER);
	int status = client_session_info(client, arguments_text(arguments, "session"), &info);
	const char *session = tally_session_info_get_name(info);

	if (!status && !arguments_find(arguments, "type"))
		status = infer_type(info, name, &type);
	if (!status)
		status = client_check_names(
			client,
			tally_session_remove_map_channel(client->handle, session, type, name),
			session, name);
	if (!status)
		print_line(stdout, "Channel %s removed from session %s.", name, session);
	return status;
}

const struct verb verb_remove_map_channel = {
	.name = "remove-map-channel",
	.syntax = { "Remove a channel with its keys and values", options, "CHANNEL",
		    .min_operands = 1, .max_operands = 1 },
	.example = "tallyctl remove-map-channel requests",
	.run = run,
};
