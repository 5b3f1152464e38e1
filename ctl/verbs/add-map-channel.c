#include "ctl/client/channel.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	SESSION_OPTION,
	CHANNEL_OPTIONS,
	{ 0 },
};

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_map_channel_descriptor) descriptor = NULL;
	AUTO(tally_map_channel) channel = NULL;
	const char *session = NULL;
	const char *name = NULL;
	int status = channel_parse(arguments, arguments->operands[0], &descriptor);

	if (!status)
		status = client_session(client, arguments_text(arguments, "session"), &session);
	if (!status)
		status = client_check_names(client,
					    tally_session_create_map_channel(
						    client->handle, session, descriptor, &channel),
					    session, NULL);
	if (status)
		return status;
	tally_map_channel_get_name(channel, &name);
	print_line(stdout, "Channel %s added to session %s.", name, session);
	return EXIT_OK;
}

const struct verb verb_add_map_channel = {
	.name = "add-map-channel",
	.syntax = { "Add a channel of counters to a session", options, "[CHANNEL]",
		    .max_operands = 1, .operand_is_new = true },
	.example = "tallyctl add-map-channel --type=user --buffer-ownership=process requests",
	.run = run,
};
