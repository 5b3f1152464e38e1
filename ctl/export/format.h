/* The forms in which export-maps and run write a reading. A new one is a file and two rows. */
#pragma once

#include <stdio.h>

#include "ctl/cli/syntax.h"
#include "ctl/client/reading.h"
#include "ctl/run/command.h"
#include "ctl/run/counting.h"

enum format_id {
	FORMAT_CSV,
	FORMAT_JSON,
	FORMAT_PROMETHEUS,
	FORMAT_SQLITE,
	FORMAT_TABLE,
};

struct format {
	/* The caller checks the stream afterwards. */
	void (*write)(FILE *stream, const struct reading *reading);
	/* Makes a line harmless to whatever reads the format. */
	const char *comment;
	/* A format that has no comments has this instead, and holds the warnings itself. */
	void (*write_run)(FILE *stream, const struct reading *reading,
			  const struct command *command, const struct warnings *warnings);
	/* Its reading has to go through reading_add_triggers() first. */
	bool needs_triggers;
};

extern const struct word format_words[];
extern const struct format formats[];

void write_csv(FILE *stream, const struct reading *reading);
void write_csv_of_run(FILE *stream, const struct reading *reading, const struct command *command,
		      const struct warnings *warnings);
void write_json(FILE *stream, const struct reading *reading);
void write_json_of_run(FILE *stream, const struct reading *reading, const struct command *command,
		       const struct warnings *warnings);
void write_prometheus(FILE *stream, const struct reading *reading);
void write_sqlite(FILE *stream, const struct reading *reading);
