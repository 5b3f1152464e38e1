#include <inttypes.h>

#include "ctl/cli/table.h"
#include "ctl/json/document.h"
#include "ctl/show/events.h"
#include "ctl/verbs/verb.h"

static const struct option_spec options[] = {
	{ "kernel", 'k', .help = "List the kernel's instead; root needs no daemon for this" },
	{ "tracepoint", .help = "Of the kernel's, the tracepoints" },
	{ "syscall", .help = "Of the kernel's, the system calls" },
	{ "pmu", .help = "Of the kernel's, the PMU events" },
	LISTING_FORMAT_OPTION,
	{ 0 },
};

static const char *level_of(const struct tally_event_info *event)
{
	const char *level = tally_level_name(tally_event_info_get_level(event));

	return level ? level : "unknown";
}

static void add_event(struct table *table, const struct tally_event_info *event)
{
	AUTO_FREE char *fields = event_fields_text(event);

	table_add_row(table);
	table_add_text(table, tally_event_info_get_name(event));
	table_add_text(table, level_of(event));
	table_add_cell(table, "%" PRIu64, tally_event_info_get_site_count(event));
	table_add_cell(table, "%" PRIu64, tally_event_info_get_process_count(event));
	table_add_text(table, fields);
}

static void show_events(const struct tally_event_info_set *events, const char *glob)
{
	static const char *const headings[] = {
		"EVENT", "LEVEL", ">SITES", ">PROCESSES", "FIELDS", NULL,
	};
	AUTO(table) table = table_new(headings);
	bool has_match = false;

	for (size_t i = 0; i < tally_event_info_set_get_count(events); i++) {
		const struct tally_event_info *event = tally_event_info_set_get_at_index(events, i);

		if (!tally_glob_matches(glob, tally_event_info_get_name(event)))
			continue;
		add_event(table, event);
		has_match = true;
	}
	table_print(table, stdout, "");
	if (!tally_event_info_set_get_count(events))
		puts("No process is attached. An instrumented one attaches at its first event.");
	else if (!has_match)
		puts("No event of an attached process matches.");
}

static struct json_object *event_record(const struct tally_event_info *event)
{
	struct json_object *record = record_new();

	record_text(record, "name", tally_event_info_get_name(event));
	record_text(record, "level", level_of(event));
	record_count(record, "sites", tally_event_info_get_site_count(event));
	record_count(record, "processes", tally_event_info_get_process_count(event));
	record_event_fields(record, event);
	return record;
}

static void print_events(const struct tally_event_info_set *events, const char *glob)
{
	struct document document = begin_listing("list-events", "events");

	for (size_t i = 0; i < tally_event_info_set_get_count(events); i++) {
		const struct tally_event_info *event = tally_event_info_set_get_at_index(events, i);

		if (tally_glob_matches(glob, tally_event_info_get_name(event)))
			document_add(&document, event_record(event));
	}
	document_close(&document);
}

static int run(struct client *client, const struct arguments *arguments)
{
	const char *glob = arguments->operand_count ? arguments->operands[0] : "*";
	AUTO(tally_event_info_set) events = NULL;

	if (wants_kernel_events(arguments))
		return list_kernel_events(client, arguments, glob);

	int status = client_connect(client);

	if (!status)
		status = client_check(client, tally_list_events(client->handle, &events));
	if (!status)
		(wants_json(arguments) ? print_events : show_events)(events, glob);
	return status;
}

const struct verb verb_list_events = {
	.name = "list-events",
	.syntax = { "List the events of attached processes or of the kernel, with their fields",
		    options, "[GLOB]", .max_operands = 1 },
	.example = "tallyctl list-events 'http:*'",
	.run = run,
};
