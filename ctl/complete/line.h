/* An unfinished command line, split as a shell would split it, but with nothing expanded or run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/scoped.h"

struct line {
	char **words; /* the finished ones, without their quotes; ends with NULL */
	size_t word_count;
	char *partial;     /* the word that the cursor ends; may be empty */
	char open_quote;   /* or 0 */
	bool open_escape;  /* it ends with a backslash that still lacks its character */
	bool is_expanding; /* the partial word has a live $ or `, so its value is unknown */
	char *storage;
};

struct line *line_split(const char *text);
void line_free(struct line *line);
DEFINE_AUTO(line, line_free)

/*
 * What to type at the end of @line for the shell to read @rest, or NULL if that would take leaving
 * the open quotation, or cannot be shown. The caller frees it.
 */
char *line_continuation(const struct line *line, const char *rest);
