#include <string.h>

#include "ctl/client/vocabulary.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = { SESSION_OPTION, { 0 } };

/* It prints nothing, so that FILE can be standard output. */
static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_snapshot) snapshot = NULL;
	bool to_stdout = strcmp(arguments->operands[0], "-") == 0;
	const char *session;

	if (to_stdout && isatty(STDOUT_FILENO))
		return FAIL(EXIT_USAGE,
			    "a snapshot is not for a terminal; name a file, or use a pipe");

	int status = client_session(client, arguments_text(arguments, "session"), &session);

	if (status)
		return status;

	enum tally_error error = tally_take_snapshot(client->handle, session, 0, &snapshot);

	if (!error)
		error = tally_snapshot_save(snapshot,
					    to_stdout ? "/dev/stdout" : arguments->operands[0]);
	return client_check_names(client, error, session, NULL);
}

const struct verb verb_snapshot = {
	.name = "snapshot",
	.syntax = { "Save a session's values to a file, for --from and diff", options, "FILE",
		    .min_operands = 1, .max_operands = 1 },
	.example = "tallyctl snapshot before.tally",
	.run = run,
};
