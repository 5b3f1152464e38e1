#include "ctl/show/maps.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/pace.h"
#include "ctl/cli/terminal.h"
#include "ctl/cli/values.h"
#include "ctl/client/change.h"
#include "ctl/client/vocabulary.h"
#include "ctl/json/maps.h"
#include "ctl/show/items.h"
#include "ctl/show/room.h"
#include "ctl/show/session.h"
#include "ctl/show/stacks.h"

/* @owner is NULL for a whole channel's table, and @cpu may be EVERY_CPU. */
typedef void table_visitor(void *context, const struct sheet *sheet, const struct group *owner,
			   int cpu);

const char *drop_reason_text(enum tally_map_drop_reason reason)
{
	static const struct word reasons[] = {
		{ "map full", .value = TALLY_MAP_DROP_REASON_MAP_FULL },
		{ "key too long", .value = TALLY_MAP_DROP_REASON_KEY_TOO_LONG },
		{ "missing field", .value = TALLY_MAP_DROP_REASON_MISSING_FIELD },
		{ "wrong field type", .value = TALLY_MAP_DROP_REASON_WRONG_FIELD_TYPE },
		{ "failed attach", .value = TALLY_MAP_DROP_REASON_FAILED_ATTACH },
		{ "outdated rules", .value = TALLY_MAP_DROP_REASON_OUTDATED_RULES },
		{ "32-bit process", .value = TALLY_MAP_DROP_REASON_NARROW_PROCESS },
		{ "corrupt segment", .value = TALLY_MAP_DROP_REASON_CORRUPT_SEGMENT },
		{ "daemon gap", .value = TALLY_MAP_DROP_REASON_DAEMON_GAP },
		{ "kernel miss", .value = TALLY_MAP_DROP_REASON_KERNEL_MISS },
		{ "unreadable field", .value = TALLY_MAP_DROP_REASON_UNREADABLE_FIELD },
		{ "unknown entry", .value = TALLY_MAP_DROP_REASON_UNKNOWN_ENTRY },
		{ "quota", .value = TALLY_MAP_DROP_REASON_QUOTA },
		{ "negative amount", .value = TALLY_MAP_DROP_REASON_NEGATIVE_AMOUNT },
		{ "not finite", .value = TALLY_MAP_DROP_REASON_NOT_FINITE },
		{ "unmatched end", .value = TALLY_MAP_DROP_REASON_UNMATCHED_END },
		{ "displaced beginning", .value = TALLY_MAP_DROP_REASON_DISPLACED_BEGINNING },
		{ "uncertain scope", .value = TALLY_MAP_DROP_REASON_UNCERTAIN_SCOPE },
		{ 0 },
	};

	return word_text(reasons, reason);
}

static bool has_max_series(const struct tally_map_key_set *set)
{
	for (size_t i = 0; set && i < tally_map_key_set_get_metric_count(set); i++)
		if (tally_metric_get_max_series(tally_map_key_set_get_metric_at_index(set, i)))
			return true;
	return false;
}

char *drop_text(const struct channel *channel, const struct drop *drop)
{
	const char *unit =
		drop->reason == TALLY_MAP_DROP_REASON_CORRUPT_SEGMENT ? "group" : "event";
	AUTO_FREE char *hint = NULL;

	if (drop->reason == TALLY_MAP_DROP_REASON_DAEMON_GAP)
		return text_format("Dropped an unknown number of events: %" PRIu64
				   " gap%s from a stop or crash of the daemons, or a lost reset",
				   drop->count, plural(drop->count, "s"));
	if (drop->reason == TALLY_MAP_DROP_REASON_MAP_FULL)
		hint = text_format(" (--max-key-count=%" PRIu64 "%s)", channel->max_key_count,
				   has_max_series(channel->key_set) ? ", or a --max-series" : "");
	if (drop->reason == TALLY_MAP_DROP_REASON_QUOTA)
		hint = text_format(" ('tallyctl status --limits' shows which)");
	if (drop->reason == TALLY_MAP_DROP_REASON_UNCERTAIN_SCOPE)
		hint = text_format(" (of orphans or the dead, or an unknown number after a move "
				   "between cgroups)");
	if (drop->reason == TALLY_MAP_DROP_REASON_OUTDATED_RULES)
		hint = text_format(" (a failed attach left earlier rules counting)");
	if (drop->reason == TALLY_MAP_DROP_REASON_NEGATIVE_AMOUNT)
		hint = text_format(" (a counter never falls; add --gauge)");
	if (drop->reason == TALLY_MAP_DROP_REASON_NOT_FINITE)
		hint = text_format(" (NaN or infinity; a --filter can leave them out)");
	return text_format("Dropped %" PRIu64 " %s%s: %s%s", drop->count, unit,
			   plural(drop->count, "s"), drop_reason_text(drop->reason),
			   hint ? hint : "");
}

char *channel_title(const struct channel *channel)
{
	return text_format("Channel %s (%s)", channel->name,
			   word_text(channel_type_words, channel->type));
}

char *owner_title(const struct group *group)
{
	if (!group->owner_name)
		return text_format("%s", group->type == TALLY_MAP_GROUP_TYPE_SHARED ? "shared"
										    : "system");
	return text_format("%s %" PRIu64 " (%s)",
			   group->type == TALLY_MAP_GROUP_TYPE_USER_PER_USER ? "UID" : "PID",
			   group->owner_id, group->owner_name);
}

static void visit_owner(struct sheet *sheet, const struct group *groups, size_t count,
			table_visitor *visit, void *context)
{
	if (sheet->selection->per == PER_OWNER || groups->type == TALLY_MAP_GROUP_TYPE_SHARED) {
		sheet_fill(sheet, groups, count, EVERY_CPU);
		visit(context, sheet, groups, EVERY_CPU);
		return;
	}
	for (unsigned int cpu = 0; cpu < groups->map_count; cpu++) {
		if (!selects_cpu(sheet->selection, cpu))
			continue;
		sheet_fill(sheet, groups, count, (int)cpu);
		visit(context, sheet, groups, (int)cpu);
	}
}

size_t count_groups_of_owner(const struct group *first, const struct group *end)
{
	const struct group *next = first + 1;

	while (next < end && next->type == TALLY_MAP_GROUP_TYPE_USER_PER_USER &&
	       next->type == first->type && next->owner_id == first->owner_id)
		next++;
	return next - first;
}

static bool selects_any_group(const struct selection *selection, const struct channel *channel)
{
	for (size_t i = 0; i < channel->group_count; i++) {
		if (selects_group(selection, &channel->groups[i]))
			return true;
	}
	return false;
}

/* Fills a sheet for each table that @selection asks for. False if it has none of the owners. */
static bool for_each_table(const struct channel *channel, const struct selection *selection,
			   table_visitor *visit, void *context)
{
	const struct group *end = channel->groups + channel->group_count;
	AUTO(sheet) sheet = sheet_new(channel, selection);

	if (!selects_any_group(selection, channel))
		return false;
	if (selection->per == PER_CHANNEL) {
		sheet_fill(sheet, channel->groups, channel->group_count, EVERY_CPU);
		visit(context, sheet, NULL, EVERY_CPU);
		return true;
	}
	for (const struct group *group = channel->groups; group < end;) {
		size_t count = count_groups_of_owner(group, end);

		if (selects_group(selection, group))
			visit_owner(sheet, group, count, visit, context);
		group += count;
	}
	return true;
}

struct heading {
	FILE *stream;
	const char *title;
};

static void show_table(void *context, const struct sheet *sheet, const struct group *owner, int cpu)
{
	const struct heading *heading = context;
	AUTO_FREE char *name = owner ? owner_title(owner) : NULL;

	putc('\n', heading->stream);
	if (!name)
		print_line(heading->stream, "%s", heading->title);
	else if (cpu == EVERY_CPU)
		print_line(heading->stream, "%s, %s", heading->title, name);
	else
		print_line(heading->stream, "%s, %s, CPU %d", heading->title, name, cpu);
	show_items(heading->stream, sheet);
}

void show_channel(FILE *stream, const struct channel *channel, const struct selection *selection,
		  const char *title)
{
	struct notices notices = { 0 };

	if (!for_each_table(channel, selection, show_table, &(struct heading){ stream, title })) {
		putc('\n', stream);
		print_line(stream, "%s has none of the selected owners.", title);
	}
	notices_add_room(&notices, channel, selection);
	if (!channel->seconds)
		notices_add_truncations(&notices, channel, selection);
	if (channel->drop_count || notices.count)
		putc('\n', stream);
	for (size_t i = 0; i < channel->drop_count; i++) {
		AUTO_FREE char *text = drop_text(channel, &channel->drops[i]);

		print_styled(stream, STYLE_WARNING, "%s", text);
	}
	array_for_each (notice, &notices) {
		if (notice->is_warning)
			print_styled(stream, STYLE_WARNING, "%s", notice->text);
		else
			print_line(stream, "%s", notice->text);
	}
	notices_clear(&notices);
}

void show_maps(FILE *stream, const struct reading *reading, const struct selection *selection)
{
	for (size_t i = 0; i < reading->channel_count; i++) {
		AUTO_FREE char *title = channel_title(&reading->channels[i]);

		show_channel(stream, &reading->channels[i], selection, title);
	}
}

void open_tables(struct document *document, const struct tally_session_info *session)
{
	struct json_object *head = record_of_schema("show-maps");

	record_text(head, "session", tally_session_info_get_name(session));
	record_text(head, "state", session_state(session));
	document_open(document, head, "channels");
}

static void print_table(void *document, const struct sheet *sheet, const struct group *owner,
			int cpu)
{
	struct items items = choose_items(sheet);
	struct json_object *record = record_new();

	record_group(record, owner);
	record_integer_if(record, "cpu", cpu != EVERY_CPU, cpu);
	record_count(record, "left_out", items.left_out);
	document_open(document, record, "keys");
	for (size_t i = 0; i < items.count; i++) {
		for (size_t j = 0; j < items.list[i].row_count; j++)
			document_add(document, row_record(sheet, &items.list[i].rows[j]));
	}
	document_close(document);
	free(items.list);
}

static void print_channel(struct document *document, const struct reading *reading,
			  const struct channel *channel, const struct selection *selection)
{
	struct json_object *record = channel_record(channel);

	record_instant(record, tally_snapshot_get_time(reading->snapshot));
	if (channel->seconds) {
		record_seconds(record, "interval_seconds", channel->seconds);
		record_flag(record, "cleared", channel->was_cleared);
	}
	document_open(document, record, "tables");
	for_each_table(channel, selection, print_table, document);
	document_close(document);
}

void add_tables(struct document *document, const struct reading *reading,
		const struct channel *channels, size_t count, const struct selection *selection)
{
	for (size_t i = 0; i < count; i++) {
		if (selects_channel(selection, channels[i].type, channels[i].name))
			print_channel(document, reading, &channels[i], selection);
	}
}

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
