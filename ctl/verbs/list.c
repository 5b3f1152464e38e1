#include <string.h>

#include "ctl/cli/table.h"
#include "ctl/json/document.h"
#include "ctl/json/session.h"
#include "ctl/show/session.h"
#include "ctl/verbs/verb.h"

static void add_session(struct table *table, const struct tally_session_info *session,
			const char *current)
{
	const char *name = tally_session_info_get_name(session);
	AUTO_FREE char *created = format_time(tally_session_info_get_creation_time(session));

	table_add_row(table);
	table_add_text(table, name);
	table_add_text(table, session_state(session));
	table_add_text(table, tally_session_info_get_owner_name(session));
	table_add_cell(table, "%zu", tally_session_info_get_channel_count(session));
	table_add_text(table, created);
	if (current && strcmp(current, name) == 0)
		table_add_cell(table, "current");
}

static const char *current_session(struct client *client)
{
	return client->file ? NULL : client_default_session(client);
}

static void show_sessions(const struct tally_session_info_set *sessions, const char *current)
{
	static const char *const headings[] = {
		"SESSION", "STATE", "OWNER", ">CHANNELS", "CREATED", "", NULL,
	};
	AUTO(table) table = table_new(headings);

	for (size_t i = 0; i < tally_session_info_set_get_count(sessions); i++)
		add_session(table, tally_session_info_set_get_at_index(sessions, i), current);
	table_print(table, stdout, "");
	if (!tally_session_info_set_get_count(sessions))
		puts("No sessions.");
}

static void print_sessions(const struct tally_session_info_set *sessions, const char *current)
{
	struct document document = begin_listing("list", "sessions");

	for (size_t i = 0; i < tally_session_info_set_get_count(sessions); i++)
		document_add(
			&document,
			session_record(tally_session_info_set_get_at_index(sessions, i), current));
	document_close(&document);
}

static int list_all(struct client *client, bool as_json)
{
	AUTO(tally_session_info_set) sessions = NULL;
	int status = client_connect(client);

	if (!status)
		status = client_check(client, tally_list_sessions(client->handle, &sessions));
	if (!status)
		(as_json ? print_sessions : show_sessions)(sessions, current_session(client));
	return status;
}

static void print_session(const struct tally_session_info *session, const char *current)
{
	struct document document = begin_listing("list", "sessions");

	document_add(&document, session_record(session, current));
	document_close(&document);
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(tally_session_info) session = NULL;

	if (!arguments->operand_count)
		return list_all(client, wants_json(arguments));

	int status = client_session_info(client, arguments->operands[0], &session);

	if (status)
		return status;
	if (wants_json(arguments))
		print_session(session, current_session(client));
	else
		show_session(session);
	return EXIT_OK;
}

const struct verb verb_list = {
	.name = "list",
	.syntax = { "List the sessions, or the channels of one", listing_options, "[SESSION]",
		    .max_operands = 1 },
	.example = "tallyctl list web",
	.reach = REACH_DAEMON_OR_FILE,
	.run = run,
};
