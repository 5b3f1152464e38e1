#include "ctl/client/sessions.h"
#include "ctl/verbs/verb.h"

static enum tally_error start(struct client *client, const char *session)
{
	return tally_start_session(client->handle, session);
}

static int run(struct client *client, const struct arguments *arguments)
{
	return for_chosen_sessions(client, arguments, start, "started");
}

const struct verb verb_start = {
	.name = "start",
	.syntax = SESSION_CHOICE_SYNTAX("Start counting"),
	.example = "tallyctl start web",
	.run = run,
};
