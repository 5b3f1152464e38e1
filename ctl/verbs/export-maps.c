#include "ctl/client/vocabulary.h"
#include "ctl/export/format.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	SESSION_OPTION,
	{ "format", 'f', "FORMAT", "What to write (default: sqlite)", .words = format_words },
	{ 0 },
};

static int run(struct client *client, const struct arguments *arguments)
{
	const struct format *format =
		&formats[arguments_choice(arguments, "format", FORMAT_SQLITE)];
	AUTO(reading) reading = NULL;
	const char *session;
	int status = client_session(client, arguments_text(arguments, "session"), &session);

	if (!status)
		status = reading_of_session(client, session, 0, &reading);
	if (!status && format->needs_triggers)
		status = reading_add_triggers(client, reading);
	if (!status)
		format->write(stdout, reading);
	return status;
}

const struct verb verb_export_maps = {
	.name = "export-maps",
	.syntax = { "Write every value of a session for other programs to read", options,
		    SESSION_OPERAND },
	.example = "{ tallyctl export-maps; echo 'SELECT * FROM vmap;'; } | sqlite3",
	.reach = REACH_DAEMON_OR_FILE,
	.run = run,
};
