#pragma once

#include <stdio.h>

#include "ctl/show/sheet.h"

/* Draws the @count rows of one histogram as bars, under a line of statistics. */
void show_histogram(FILE *stream, const struct row *rows, size_t count);

/* How many samples it has had. */
int64_t histogram_sample_count(const struct row *rows, size_t count);
