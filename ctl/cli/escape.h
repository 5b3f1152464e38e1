/*
 * These functions make any bytes, such as a key that an application chose, safe for a terminal or a
 * shell. Whatever would act on a terminal, or would not be seen on one, becomes \xHH, and so does a
 * backslash before an x. Different texts therefore stay different.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

bool locale_is_utf8(void);

/* The caller frees the results. */
char *escape_line(const char *text);

/* For text with no quotes around it: this also escapes a space at either end. */
char *escape_cell(const char *text);

/* A quick test for ASCII that escape_cell() would leave as it is. */
bool is_plain_cell(const char *text);

/* A word that a shell reads back as @text, and that is safe as it is: $'...' if need be. */
char *escape_for_shell(const char *text);

/* As SQL and YAML quote: a quote inside is doubled, and nothing else is escaped. */
void write_single_quoted(FILE *stream, const char *text);

/* How many columns the first @length bytes of @text fill once they are escaped. */
size_t escaped_width(const char *text, size_t length);

/* These take text that is already escaped: its columns, and how many bytes fit in @columns. */
size_t shown_width(const char *escaped);
size_t shown_length(const char *escaped, size_t columns);
