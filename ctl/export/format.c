#include "ctl/export/format.h"

#include "ctl/show/maps.h"

const struct word format_words[] = {
	{ "sqlite", .value = FORMAT_SQLITE },
	{ "table", .value = FORMAT_TABLE },
	{ 0 },
};

const struct format formats[] = {
	[FORMAT_SQLITE] = { .write = write_sqlite, .comment = "-- " },
	[FORMAT_TABLE] = { .write = show_everything, .comment = "" },
};
