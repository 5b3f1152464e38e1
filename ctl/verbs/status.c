#include "ctl/show/session.h"
#include "ctl/verbs/verb.h"

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_session_info) session = NULL;
	int status = client_connect(client);

	(void)arguments;
	if (status)
		return status;
	print_line(stdout, "Daemon %s (%s); you are %s", tally_get_daemon_release(client->handle),
		   client->daemon,
		   tally_is_administrator(client->handle) ? "an administrator"
							  : "an ordinary user");

	const char *current = client_default_session(client);

	if (!current) {
		puts("No current session.");
		return EXIT_OK;
	}

	enum tally_error error = tally_get_session(client->handle, current, &session);

	if (error == TALLY_ERR_NO_SESSION) {
		print_line(stdout, "The current session, %s, no longer exists.", current);
		return EXIT_OK;
	}
	if (!error)
		show_session(session);
	return client_check(client, error);
}

const struct verb verb_status = {
	.name = "status",
	.syntax = { .summary = "Describe the daemon and the current session" },
	.example = "tallyctl status",
	.run = run,
};
