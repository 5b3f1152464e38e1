/* The terminal, by way of curses. */
#pragma once

#include <stdbool.h>

enum ink {
	INK_PLAIN,
	INK_STRONG,
	INK_FAINT,
	INK_GRAPH,
	INK_WARNING,
	INK_PROBLEM,
	INK_HEADING,
	INK_CURSOR,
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
int screen_put(int row, int column, enum ink ink, const char *escaped);

/* Likewise for any text, which it escapes. */
int screen_print(int row, int column, enum ink ink, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

void screen_fill_row(int row, enum ink ink);
