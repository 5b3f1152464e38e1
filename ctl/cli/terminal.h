/*
 * These tell how wide an output stream is, and whether it shows colour. A pipe or a file has no
 * width and no colour, whatever the environment says.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define STYLE_PLAIN "\033[0m"
#define STYLE_BOLD "\033[1m"
#define STYLE_WARNING "\033[33m"
#define STYLE_BAR "\033[36m"

struct terminal {
	size_t columns; /* 0 for no limit */
	bool colour;
};

struct terminal terminal_of(FILE *stream);

/* False under NO_COLOR, and on a dumb terminal. */
bool colour_is_wanted(void);

/* Like print_line(), in one of the styles above if @stream shows colour. */
void print_styled(FILE *stream, const char *style, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
