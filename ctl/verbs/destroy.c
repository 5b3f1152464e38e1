#include "ctl/client/current-session.h"
#include "ctl/client/sessions.h"
#include "ctl/verbs/verb.h"

static enum tally_error destroy(struct client *client, const char *session)
{
	enum tally_error error = tally_destroy_session(client->handle, session);

	if (!error)
		current_session_forget(client->daemon, session);
	return error;
}

static int run(struct client *client, const struct arguments *arguments)
{
	return for_chosen_sessions(client, arguments, destroy, "destroyed");
}

const struct verb verb_destroy = {
	.name = "destroy",
	.syntax = SESSION_CHOICE_SYNTAX("Remove a session with its channels and values"),
	.example = "tallyctl destroy --glob='test-*'",
	.run = run,
};
