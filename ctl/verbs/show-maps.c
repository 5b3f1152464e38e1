#include "ctl/client/vocabulary.h"
#include "ctl/json/tables.h"
#include "ctl/show/intervals.h"
#include "ctl/show/maps.h"
#include "ctl/show/session.h"
#include "ctl/verbs/verb.h"

/* The daemon resets whole channels, so none of a channel's values may be left out. */
static int check_reset(const struct arguments *arguments)
{
	static const char *const hiding[] = {
		"uid",    "all-uids", "pid", "all-pids", "shared",
		"system", "cpu-id",   "key", "key-glob", "limit",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(hiding); i++) {
		if (arguments_find(arguments, hiding[i]))
			return FAIL(EXIT_USAGE, "--reset would clear values that --%s leaves out",
				    hiding[i]);
	}
	return EXIT_OK;
}

/* Reads @channel, or with NULL the whole session. Shows tables if @document is NULL. */
static int read_and_show(const struct client *client, const struct tally_session_info *session,
			 const struct tally_map_channel *channel, const struct selection *selection,
			 unsigned int flags, struct document *document)
{
	AUTO(reading) reading = NULL;
	/* If what came before could not be written, nothing is reset. */
	int status = flush_output(stdout, "standard output");

	if (status)
		return status;
	status = channel ? reading_of_channel(client, channel, flags, &reading)
			 : reading_of_session(client, tally_session_info_get_name(session), flags,
					      &reading);
	if (!status)
		status = selection_check_cpus(selection, reading);
	if (!status && document)
		add_tables(document, reading, reading->channels, reading->channel_count, selection);
	else if (!status)
		show_maps(stdout, reading, selection);
	return status;
}

static int show_selected(const struct client *client, const struct tally_session_info *session,
			 const struct selection *selection, unsigned int flags,
			 struct document *document)
{
	int status = EXIT_OK;

	if (!selection->channels && !selection->types)
		return read_and_show(client, session, NULL, selection, flags, document);
	for (size_t i = 0; i < tally_session_info_get_channel_count(session) && !status; i++) {
		const struct tally_map_channel *channel =
			tally_session_info_get_channel_at_index(session, i);
		enum tally_map_channel_type type = 0;
		const char *name = "";

		tally_map_channel_get_type(channel, &type);
		tally_map_channel_get_name(channel, &name);
		if (selects_channel(selection, type, name))
			status =
				read_and_show(client, session, channel, selection, flags, document);
	}
	return status;
}

static int print_selected(const struct client *client, const struct tally_session_info *session,
			  const struct selection *selection, unsigned int flags)
{
	struct document document = { .stream = stdout };

	open_tables(&document, session);

	int status = show_selected(client, session, selection, flags, &document);

	/* Even after a failure, since values that were reset are nowhere else. */
	document_close(&document);
	return status;
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(selection) selection = NULL;
	AUTO(tally_session_info) session = NULL;
	unsigned int flags = arguments_find(arguments, "reset") ? TALLY_SNAPSHOT_RESET : 0;
	int status = selection_parse(arguments, &selection);

	if (!status &&
	    (arguments_find(arguments, "interval") || arguments_find(arguments, "count")))
		return show_intervals(client, arguments, selection);
	if (!status && (flags & TALLY_SNAPSHOT_RESET))
		status = client->file ? FAIL(EXIT_USAGE, "--reset cannot change a snapshot file")
				      : check_reset(arguments);
	if (!status)
		status =
			client_session_info(client, arguments_text(arguments, "session"), &session);
	if (!status)
		status = selection_check_channels(selection, session);
	if (status)
		return status;
	if (selects_only_totals(selection))
		flags |= TALLY_SNAPSHOT_TOTALS;
	if (wants_json(arguments))
		return print_selected(client, session, selection, flags);
	show_session_heading(session);
	return show_selected(client, session, selection, flags, NULL);
}

const struct verb verb_show_maps = {
	.name = "show-maps",
	.syntax = { "Show a session's values as tables, or as JSON", show_maps_options,
		    SESSION_OPERAND },
	.example = "tallyctl show-maps --per=owner --sort-by=value --sort-order=desc --limit=10",
	.reach = REACH_DAEMON_OR_FILE,
	.run = run,
};
