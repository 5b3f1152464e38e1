#pragma once

#include <stdio.h>

#include "ctl/show/sheet.h"

struct items {
	struct item *list;
	size_t count;
	size_t left_out; /* by --limit */
};

/* What a filled sheet shows, in order. The caller frees the list. */
struct items choose_items(const struct sheet *sheet);

/* Shows a filled sheet: a table of its counters, notes on the inexact ones, and its histograms. */
void show_page(FILE *stream, const struct sheet *sheet);
