#include <inttypes.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/table.h"
#include "ctl/show/maps.h"
#include "ctl/show/sheet.h"
#include "ctl/verbs/verb.h"

static int read_file(const char *path, struct reading **reading)
{
	AUTO(client) client = NULL;
	const char *session = NULL;
	int status = client_open(path, NULL, &client);

	if (!status)
		status = client_session(client, NULL, &session);
	return status ? status : reading_of_session(client, session, 0, reading);
}

static bool differ(const struct row *a, const struct row *b)
{
	return !a || !b || a->total.value != b->total.value ||
	       a->total.overflow != b->total.overflow || a->key->quality != b->key->quality;
}

static void add_value(struct table *table, const struct row *row)
{
	AUTO_FREE char *text = row ? row_value_text(row) : NULL;

	table_add_cell(table, "%s", text ? text : "-");
}

/* The distance between two 64-bit values fits only in an unsigned one. */
static void add_change(struct table *table, int64_t before, int64_t after)
{
	if (after >= before)
		table_add_cell(table, "+%" PRIu64, (uint64_t)after - (uint64_t)before);
	else
		table_add_cell(table, "-%" PRIu64, (uint64_t)before - (uint64_t)after);
}

static const char *caveat(const struct row *row)
{
	if (row && row->total.overflow)
		return "overflow";
	return row && row->key->quality == TALLY_MAP_KEY_QUALITY_PARTIAL ? "partial" : "";
}

/* One of the rows is NULL for a key that only the other snapshot has. */
static void add_key(struct table *table, const struct key *key, const struct row *a,
		    const struct row *b)
{
	table_add_row(table);
	table_add_cell(table, "%s", key->text);
	add_value(table, a);
	add_value(table, b);
	if ((a && !row_is_counted(a)) || (b && !row_is_counted(b)))
		return;
	add_change(table, a ? a->total.value : 0, b ? b->total.value : 0);
	table_add_cell(table, "%s", *caveat(b) ? caveat(b) : caveat(a));
}

static void add_keys(struct table *table, const struct channel *before, const struct channel *after)
{
	AUTO(sheet) left = sheet_of_totals(before);
	AUTO(sheet) right = sheet_of_totals(after);

	for (size_t i = 0, j = 0; i < left->row_count || j < right->row_count;) {
		int order = i == left->row_count ? 1 : -1;

		if (i < left->row_count && j < right->row_count)
			order = key_compare(left->rows[i].key, right->rows[j].key);

		const struct row *a = order <= 0 ? &left->rows[i++] : NULL;
		const struct row *b = order >= 0 ? &right->rows[j++] : NULL;

		if (differ(a, b))
			add_key(table, order <= 0 ? a->key : b->key, a, b);
	}
}

static uint64_t dropped(const struct channel *channel, enum tally_map_drop_reason reason)
{
	for (size_t i = 0; i < channel->drop_count; i++) {
		if (channel->drops[i].reason == reason)
			return channel->drops[i].count;
	}
	return 0;
}

static void add_drop(struct table *table, enum tally_map_drop_reason reason, uint64_t before,
		     uint64_t after)
{
	if (before == after)
		return;
	table_add_row(table);
	table_add_cell(table, "%s", drop_reason_text(reason));
	table_add_cell(table, "%" PRIu64, before);
	table_add_cell(table, "%" PRIu64, after);
	add_change(table, (int64_t)before, (int64_t)after);
}

static void add_drops(struct table *table, const struct channel *before,
		      const struct channel *after)
{
	for (size_t i = 0; i < before->drop_count; i++) {
		const struct drop *drop = &before->drops[i];

		add_drop(table, drop->reason, drop->count, dropped(after, drop->reason));
	}
	for (size_t i = 0; i < after->drop_count; i++) {
		const struct drop *drop = &after->drops[i];

		if (!dropped(before, drop->reason))
			add_drop(table, drop->reason, 0, drop->count);
	}
}

/* Gives whether they differ. @remark is "" for a channel that both snapshots have. */
static bool compare_channels(const struct channel *before, const struct channel *after,
			     const char *remark)
{
	static const char *const key_headings[] = { "KEY", ">A", ">B", ">CHANGE", "NOTE", NULL };
	static const char *const drop_headings[] = { "DROPPED", ">A", ">B", ">CHANGE", NULL };
	AUTO(table) keys = table_new(key_headings);
	AUTO(table) drops = table_new(drop_headings);
	AUTO_FREE char *title = channel_title(before->name ? before : after);

	add_keys(keys, before, after);
	add_drops(drops, before, after);
	if (!*remark && table_is_empty(keys) && table_is_empty(drops))
		return false;
	putchar('\n');
	print_line(stdout, "%s%s", title, remark);
	table_print(keys, stdout, "");
	table_print(drops, stdout, "");
	return true;
}

static bool compare(const struct reading *a, const struct reading *b)
{
	static const struct channel absent;
	bool different = false;

	for (size_t i = 0; i < a->channel_count; i++) {
		const struct channel *before = &a->channels[i];
		const struct channel *after = reading_find(b, before->type, before->name);

		different |= after ? compare_channels(before, after, "")
				   : compare_channels(before, &absent, ", only in A");
	}
	for (size_t i = 0; i < b->channel_count; i++) {
		const struct channel *after = &b->channels[i];

		if (!reading_find(a, after->type, after->name))
			different |= compare_channels(&absent, after, ", only in B");
	}
	return different;
}

static void introduce(const char *label, const char *path, const struct reading *reading)
{
	AUTO_FREE char *time = format_time(tally_snapshot_get_time(reading->snapshot));

	print_line(stdout, "%s: %s, session %s at %s", label, path,
		   tally_session_info_get_name(tally_snapshot_get_session(reading->snapshot)),
		   time);
}

static int run(struct client *client, const struct arguments *arguments)
{
	AUTO(reading) a = NULL;
	AUTO(reading) b = NULL;

	(void)client;
	if (read_file(arguments->operands[0], &a) || read_file(arguments->operands[1], &b))
		return EXIT_FAILED;
	introduce("A", arguments->operands[0], a);
	introduce("B", arguments->operands[1], b);
	if (!compare(a, b))
		puts("\nNo differences.");
	return EXIT_OK;
}

const struct verb verb_diff = {
	.name = "diff",
	.syntax = { "Show the totals that differ between two snapshot files",
		    .operands = "FILE-A FILE-B", .min_operands = 2, .max_operands = 2 },
	.example = "tallyctl diff before.tally after.tally",
	.reach = REACH_OWN,
	.run = run,
};
