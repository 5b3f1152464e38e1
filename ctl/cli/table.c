#include "ctl/cli/table.h"

#include <libsmartcols.h>
#include <string.h>

#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"

struct table {
	struct libscols_table *columns;
	struct libscols_line *row;
	size_t next_cell;
};

/* libsmartcols refuses nothing that is asked of it here, unless it has no memory. */
static void must_succeed(int result)
{
	if (result < 0)
		must(NULL);
}

struct table *table_new(const char *const headings[])
{
	struct table *table = allocate(1, sizeof(*table));

	table->columns = must(scols_new_table());
	scols_table_enable_noencoding(table->columns, true);
	scols_table_set_termforce(table->columns, SCOLS_TERMFORCE_NEVER);
	must_succeed(scols_table_set_column_separator(table->columns, "  "));
	for (; *headings; headings++) {
		bool right = **headings == '>';

		must(scols_table_new_column(table->columns, *headings + right, 0,
					    SCOLS_FL_HIDDEN | (right ? SCOLS_FL_RIGHT : 0)));
	}
	return table;
}

void table_free(struct table *table)
{
	scols_unref_table(table->columns);
	free(table);
}

bool table_is_empty(const struct table *table)
{
	return !table->row;
}

void table_add_row(struct table *table)
{
	table->row = must(scols_table_new_line(table->columns, NULL));
	table->next_cell = 0;
}

void table_add_cell(struct table *table, const char *format, ...)
{
	size_t index = table->next_cell++;
	va_list values;

	va_start(values, format);
	AUTO_FREE char *text = text_vformat(format, values);
	va_end(values);
	if (!*text)
		return;

	struct libscols_column *column = scols_table_get_column(table->columns, index);

	scols_column_set_flags(column, scols_column_get_flags(column) & ~SCOLS_FL_HIDDEN);
	must_succeed(scols_line_refer_data(table->row, index, escape_cell(text)));
}

void table_print(struct table *table, FILE *stream, const char *indent)
{
	AUTO_FREE char *text = NULL;

	if (table_is_empty(table))
		return;
	must_succeed(scols_print_table_to_string(table->columns, &text));
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		size_t length = strlen(line);

		while (length && line[length - 1] == ' ')
			length--;
		fprintf(stream, "%s%.*s\n", indent, (int)length, line);
	}
}
