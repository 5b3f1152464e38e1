#include "ctl/client/current-session.h"
#include "ctl/verbs/verb.h"

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_session_info) session = NULL;
	int status = client_session_info(client, arguments->operands[0], &session);

	if (status)
		return status;

	const char *name = tally_session_info_get_name(session);
	AUTO_FREE char *problem = current_session_save(client->daemon, name);

	if (problem)
		return FAIL(EXIT_FAILED, "cannot set the current session: %s", problem);
	print_line(stdout, "Session %s is the current one.", name);
	return EXIT_OK;
}

const struct verb verb_set_session = {
	.name = "set-session",
	.syntax = { "Choose the session that verbs use when none is named", .operands = "SESSION",
		    .min_operands = 1, .max_operands = 1 },
	.example = "tallyctl set-session web",
	.run = run,
};
