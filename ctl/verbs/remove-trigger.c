#include "ctl/cli/values.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	{ "owner-uid", 0, "USER", .help = "For administrators: the trigger is this user's" },
	{ 0 },
};

static int run(struct client *client, const struct arguments *arguments)
{
	const char *name = arguments->operands[0];
	const char *owner = arguments_text(arguments, "owner-uid");
	uid_t uid = 0;
	int status = owner ? parse_user("owner-uid", owner, &uid) : EXIT_OK;

	if (!status)
		status = client_connect(client);
	if (status)
		return status;

	enum tally_error error = owner ? tally_remove_trigger_of_user(client->handle, name, uid)
				       : tally_remove_trigger(client->handle, name);

	status = client_check_names(client, error, NULL, name);
	if (!status)
		print_line(stdout, "Trigger %s removed.", name);
	return status;
}

const struct verb verb_remove_trigger = {
	.name = "remove-trigger",
	.syntax = { "Remove a trigger, and keep what it counted", options, "TRIGGER",
		    .min_operands = 1, .max_operands = 1 },
	.example = "tallyctl remove-trigger by-route",
	.run = run,
};
