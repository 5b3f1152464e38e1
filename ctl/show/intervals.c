#include "ctl/show/intervals.h"

#include <poll.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/pace.h"
#include "ctl/cli/values.h"
#include "ctl/client/change.h"
#include "ctl/json/tables.h"
#include "ctl/show/maps.h"
#include "ctl/show/session.h"

static void show_change(const struct reading *after, const struct change *change,
			const struct selection *selection)
{
	AUTO_FREE char *time = format_time(tally_snapshot_get_time(after->snapshot));

	for (size_t i = 0; i < change->channel_count; i++) {
		const struct channel *channel = &change->channels[i];

		if (!selects_channel(selection, channel->type, channel->name))
			continue;

		AUTO_FREE char *name = channel_title(channel);
		AUTO_FREE char *title =
			text_format("%s, %.2f s to %s%s", name, channel->seconds, time,
				    channel->was_cleared ? ", since a clear" : "");

		show_channel(stdout, channel, selection, title);
	}
}

static void print_change(const struct reading *after, const struct change *change,
			 const struct selection *selection)
{
	struct document document = { .stream = stdout, .on_one_line = true };

	open_tables(&document, tally_snapshot_get_session(after->snapshot));
	add_tables(&document, after, change->channels, change->channel_count, selection);
	document_close(&document);
}

/* Replaces *@last with a new reading. */
static int show_next(const struct client *client, const struct selection *selection, bool as_json,
		     struct pace *pace, struct reading **last)
{
	const struct tally_session_info *was = tally_snapshot_get_session((*last)->snapshot);
	AUTO(reading) before = TAKE(*last);

	for (int left; (left = pace_milliseconds_left(pace));)
		poll(NULL, 0, left);
	pace_advance(pace);

	int status = reading_of_session(client, tally_session_info_get_name(was), 0, last);

	if (status)
		return status;

	const struct tally_session_info *is = tally_snapshot_get_session((*last)->snapshot);
	AUTO(change) change = change_between(before, *last, pace->seconds);

	if (!as_json && tally_session_info_is_started(is) != tally_session_info_is_started(was)) {
		putchar('\n');
		show_session_line(is);
	}
	(as_json ? print_change : show_change)(*last, change, selection);
	return flush_output(stdout, "standard output");
}

static int check_options(const struct client *client, const struct arguments *arguments)
{
	if (!arguments_find(arguments, "interval"))
		return FAIL(EXIT_USAGE, "--count needs --interval");
	if (client->file)
		return FAIL(EXIT_USAGE, "a snapshot file has no intervals; `tallyctl diff` "
					"compares two files");
	return arguments_exclude(arguments, "interval", "reset");
}

int show_intervals(struct client *client, const struct arguments *arguments,
		   const struct selection *selection)
{
	const char *count = arguments_text(arguments, "count");
	AUTO(reading) last = NULL;
	int64_t left = INT64_MAX;
	struct pace pace;

	if (check_options(client, arguments) || pace_parse(arguments, &pace) ||
	    (count && parse_integer("count", count, 1, INT64_MAX, &left)))
		return EXIT_USAGE;

	int status = selection_read(client, arguments, selection, &last);

	if (status)
		return status;
	pace_start(&pace);
	if (!wants_json(arguments))
		show_session_heading(tally_snapshot_get_session(last->snapshot));
	status = flush_output(stdout, "standard output");
	for (; left && !status; left--)
		status = show_next(client, selection, wants_json(arguments), &pace, &last);
	return status;
}
