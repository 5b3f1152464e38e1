/* One series of a histogram, drawn for people: a line of statistics, and a bar for each bucket. */
#pragma once

#include <stdio.h>

#include "ctl/cli/terminal.h"
#include "ctl/show/sheet.h"

/*
 * Draws the @count rows of one histogram as bars, under a line of statistics. @seconds is the time
 * in which they were counted, or 0 for totals.
 */
void show_histogram(FILE *stream, struct terminal terminal, const struct row *rows, size_t count,
		    double seconds);

/* How many samples it has had. */
int64_t histogram_sample_count(const struct row *rows, size_t count);
