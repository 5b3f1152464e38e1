/* Formats numbers, trends and names to fit the columns of `top`. The caller frees each result. */
#pragma once

#include "ctl/top/lines.h"

/* At most 7 characters, such as "0.25", "812" or "-1.23M". */
char *figure_short(double number);

/* Exact, with commas between the thousands. */
char *figure_exact(int64_t number);

/* With its fraction or in its @unit, if it has either; otherwise as one of those two. */
char *figure_total(long double number, const struct unit *unit, bool exact);

/* The last @width rates, the latest on the right, from zero to the largest among them. */
char *figure_sparkline(const struct history *history, int width);

/* Leaves out the middle of @escaped, and marks the place: keys tend to differ at their ends. */
char *figure_name(const char *escaped, int width);
