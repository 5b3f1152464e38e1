#include "ctl/client/current-session.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	{ "no-output", .help = "Changes nothing; for scripts written for LTTng" },
	{ 0 },
};

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_session_info) session = NULL;
	int status = client_connect(client);

	if (!status)
		status = client_check(
			client,
			tally_create_session(client->handle, arguments->operands[0], &session));
	if (status)
		return status;

	const char *name = tally_session_info_get_name(session);
	AUTO_FREE char *problem = current_session_save(client->daemon, name);

	print_line(stdout, "Session %s created.", name);
	if (problem)
		WARN("it is not the current session, so name it in later commands: %s", problem);
	return EXIT_OK;
}

const struct verb verb_create = {
	.name = "create",
	.syntax = { "Create a stopped session, and make it the current one", options, "[SESSION]",
		    .max_operands = 1, .operand_is_new = true },
	.example = "tallyctl create web",
	.run = run,
};
