#include "ctl/json/tables.h"

#include "ctl/json/maps.h"
#include "ctl/show/maps.h"
#include "ctl/show/page.h"
#include "ctl/show/session.h"

void open_tables(struct document *document, const struct tally_session_info *session)
{
	struct json_object *head = record_of_schema("show-maps");

	record_text(head, "session", tally_session_info_get_name(session));
	record_text(head, "state", session_state(session));
	document_open(document, head, "channels");
}

static void add_table(void *document, const struct sheet *sheet, const struct group *owner, int cpu)
{
	struct items items = choose_items(sheet);
	struct json_object *record = record_new();

	record_group(record, owner);
	record_integer_if(record, "cpu", cpu != EVERY_CPU, cpu);
	record_count(record, "left_out", items.left_out);
	document_open(document, record, "keys");
	for (size_t i = 0; i < items.count; i++) {
		for (size_t j = 0; j < items.list[i].row_count; j++)
			document_add(document, row_record(&items.list[i].rows[j]));
	}
	document_close(document);
	free(items.list);
}

static void add_channel(struct document *document, const struct reading *reading,
			const struct channel *channel, const struct selection *selection)
{
	struct json_object *record = channel_record(channel);

	record_instant(record, tally_snapshot_get_time(reading->snapshot));
	if (channel->seconds) {
		record_seconds(record, "interval_seconds", channel->seconds);
		record_flag(record, "cleared", channel->was_cleared);
	}
	document_open(document, record, "tables");
	for_each_table(channel, selection, add_table, document);
	document_close(document);
}

void add_tables(struct document *document, const struct reading *reading,
		const struct channel *channels, size_t count, const struct selection *selection)
{
	for (size_t i = 0; i < count; i++) {
		if (selects_channel(selection, channels[i].type, channels[i].name))
			add_channel(document, reading, &channels[i], selection);
	}
}
