#include "ctl/export/format.h"

#include "ctl/show/maps.h"

const struct word format_words[] = {
	{ "csv", .value = FORMAT_CSV },
	{ "json", .value = FORMAT_JSON },
	{ "prometheus", .value = FORMAT_PROMETHEUS },
	{ "sqlite", .value = FORMAT_SQLITE },
	{ "table", .value = FORMAT_TABLE },
	{ 0 },
};

const struct format formats[] = {
	[FORMAT_CSV] = { .write = write_csv, .write_run = write_csv_of_run },
	[FORMAT_JSON] = { .write = write_json, .write_run = write_json_of_run },
	[FORMAT_PROMETHEUS] = { .write = write_prometheus,
				.comment = "# ",
				.needs_triggers = true },
	[FORMAT_SQLITE] = { .write = write_sqlite, .comment = "-- " },
	[FORMAT_TABLE] = { .write = show_everything, .comment = "" },
};
