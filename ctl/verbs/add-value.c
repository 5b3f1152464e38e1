#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	SESSION_OPTION,
	{ "channel", 'c', "CHANNEL", "A user channel of a started session", .required = true },
	{ "key", 'k', "KEY", "The key itself, not a template", .required = true },
	{ "amount", 0, "INTEGER", .help = "What to add, which may be negative (default: 1)" },
	{ 0 },
};

static int run(struct client *client, const struct arguments *arguments)
{
	const char *text = arguments_text(arguments, "amount");
	const char *session = NULL;
	int64_t amount = 1;
	int status = text ? parse_integer("amount", text, INT64_MIN, INT64_MAX, &amount) : EXIT_OK;

	if (!status)
		status = client_session(client, arguments_text(arguments, "session"), &session);
	if (status)
		return status;

	const char *channel = arguments_text(arguments, "channel");
	enum tally_error error = tally_session_add_value(client->handle, session, channel,
							 arguments_text(arguments, "key"), amount);

	return client_check_names(client, error, session, channel);
}

const struct verb verb_add_value = {
	.name = "add-value",
	.syntax = { "Add to a key of a channel's shared group", .options = options },
	.example = "tallyctl add-value --channel=jobs --key=backups",
	.run = run,
};
