/*
 * A table is text in aligned columns, under headings. Its cells are escaped. On a narrow terminal
 * they wrap, and are never cut short, since two keys could then look alike.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/scoped.h"
#include "ctl/cli/terminal.h"

struct table;

/* @headings ends with NULL. One that starts with '>' is that of a right-aligned column. */
struct table *table_new(const char *const headings[]);
void table_free(struct table *table);
DEFINE_AUTO(table, table_free)

void table_style_column(struct table *table, size_t index, const char *style);
void table_add_row(struct table *table);

/* Fills the next cell of the last row. Those that are left over stay empty. */
void table_add_text(struct table *table, const char *text);
void table_add_cell(struct table *table, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Leaves out the columns that are empty. Each line begins with @indent. */
void table_print(struct table *table, FILE *stream, const char *indent);

/* The same, for text that reaches @terminal by another way than @stream. */
void table_print_for(struct table *table, FILE *stream, const char *indent,
		     struct terminal terminal);
