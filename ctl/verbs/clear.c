#include "ctl/client/sessions.h"
#include "ctl/verbs/verb.h"

static enum tally_error clear(struct client *client, const char *session)
{
	return tally_clear_session(client->handle, session);
}

static int run(struct client *client, const struct arguments *arguments)
{
	return for_chosen_sessions(client, arguments, clear, "cleared");
}

const struct verb verb_clear = {
	.name = "clear",
	.syntax = SESSION_CHOICE_SYNTAX("Zero a session's values, and keep its keys"),
	.example = "tallyctl clear web",
	.run = run,
};
