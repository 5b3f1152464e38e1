/* The forms in which export-maps and run write a reading. A new one is a file and two rows. */
#pragma once

#include <stdio.h>

#include "ctl/cli/syntax.h"
#include "ctl/client/reading.h"

enum format_id {
	FORMAT_SQLITE,
	FORMAT_TABLE,
};

struct format {
	/* The caller checks the stream afterwards. */
	void (*write)(FILE *stream, const struct reading *reading);
	/* Makes a line harmless to whatever reads the format. */
	const char *comment;
};

extern const struct word format_words[];
extern const struct format formats[];

void write_sqlite(FILE *stream, const struct reading *reading);
