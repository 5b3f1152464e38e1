#include "ctl/client/sessions.h"
#include "ctl/verbs/verb.h"

static enum tally_error stop(struct client *client, const char *session)
{
	return tally_stop_session(client->handle, session);
}

static int run(struct client *client, const struct arguments *arguments)
{
	return for_chosen_sessions(client, arguments, stop, "stopped");
}

const struct verb verb_stop = {
	.name = "stop",
	.syntax = SESSION_CHOICE_SYNTAX("Stop counting, and keep the values"),
	.example = "tallyctl stop web",
	.run = run,
};
