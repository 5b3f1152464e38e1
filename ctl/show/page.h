#pragma once

#include <stdio.h>

#include "ctl/show/sheet.h"

/* Shows a filled sheet: a table of its counters, notes on the inexact ones, and its histograms. */
void show_page(FILE *stream, const struct sheet *sheet);
