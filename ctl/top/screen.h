/* Sets the terminal up for `top`, and writes styled text to it, by way of curses. */
#pragma once

#include <stdbool.h>

enum text_style {
	TEXT_PLAIN,
	TEXT_STRONG,
	TEXT_FAINT,
	TEXT_GRAPH,
	TEXT_WARNING,
	TEXT_PROBLEM,
	TEXT_HEADING,
	TEXT_CURSOR,
};

/* Says so if there is no terminal that can show a full screen. It changes nothing. */
int screen_check(void);

struct screen;

/* NULL once it has complained. */
struct screen *screen_open(void);
void screen_close(struct screen *screen);

/* Takes on the terminal's present size, and has the next refresh paint all of it. */
void screen_reset(void);

/* Writes as much of @escaped as there is room for, and gives the column after it. */
int screen_put(int row, int column, enum text_style style, const char *escaped);

/* Likewise for any text, which it escapes. */
int screen_print(int row, int column, enum text_style style, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

void screen_fill_row(int row, enum text_style style);
