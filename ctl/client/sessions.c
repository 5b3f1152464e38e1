#include "ctl/client/sessions.h"

#include "ctl/cli/message.h"

const struct option_spec session_choice_options[] = {
	{ "all", 'a', .help = "Every session that `list` shows" },
	{ "glob", 'g', "GLOB", .help = "The sessions whose names match" },
	{ "session", 's', "SESSION", .help = "The same as the argument SESSION" },
	{ "no-wait", 'n', .help = "Changes nothing; for scripts written for LTTng" },
	{ 0 },
};

static int apply(struct client *client, const char *session, session_request *request,
		 const char *done)
{
	int status = client_check_names(client, request(client, session), session, NULL);

	if (!status)
		print_line(stdout, "Session %s %s.", session, done);
	return status;
}

static int apply_to_matches(struct client *client, const char *glob, session_request *request,
			    const char *done)
{
	AUTO(tally_session_info_set) sessions = NULL;
	bool matched = false;
	int status = client_connect(client);

	if (!status)
		status = client_check(client, tally_list_sessions(client->handle, &sessions));
	for (size_t i = 0; i < tally_session_info_set_get_count(sessions); i++) {
		const char *name = tally_session_info_get_name(
			tally_session_info_set_get_at_index(sessions, i));

		if (glob && !tally_glob_matches(glob, name))
			continue;

		int result = apply(client, name, request, done);

		matched = true;
		status = status ? status : result;
	}
	if (!status && !matched && glob)
		return FAIL(EXIT_FAILED, "no session matches '%s'", glob);
	return status;
}

int for_chosen_sessions(struct client *client, const struct arguments *arguments,
			session_request *request, const char *done)
{
	const char *session = arguments_text(arguments, "session");
	const char *glob = arguments_text(arguments, "glob");
	bool all = arguments_find(arguments, "all");

	if (!!session + !!glob + all > 1)
		return FAIL(EXIT_USAGE, "%s takes only one of SESSION, --glob and --all",
			    arguments->title);
	if (all || glob)
		return apply_to_matches(client, glob, request, done);

	int status = client_session(client, session, &session);

	return status ? status : apply(client, session, request, done);
}
