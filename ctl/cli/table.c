#include "ctl/cli/table.h"

#include <libsmartcols.h>
#include <string.h>
#include <sys/param.h>

#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"

#define SEPARATOR "  "
#define CONTINUATION "  "
/* Has room for a continuation and an escape. */
#define NARROWEST_COLUMN 8
/* Rows. Past this, libsmartcols would take longer than all the rest of a command. */
#define LONG_TABLE 256
#define OUTPUT_CHUNK 32768

struct column {
	char *heading;
	bool right;
	const char *style;
	size_t width; /* 0 while it is empty */
};

/* Zero is empty. */
struct cell {
	size_t start; /* in the table's texts */
	size_t length;
	size_t width;
};

struct buffer {
	ARRAY(char);
};

struct table {
	struct column *columns;
	size_t column_count;
	struct buffer texts;      /* of the cells: escaped, and each with its terminator */
	ARRAY(struct cell) cells; /* row after row */
	size_t next_cell;
};

/* Gives @length more bytes at the end, to be filled. */
static char *extend(struct buffer *buffer, size_t length)
{
	must_have(array_reserve(buffer, length + 1));
	buffer->count += length;
	return buffer->items + buffer->count - length;
}

static void append(struct buffer *buffer, const char *bytes, size_t length)
{
	memcpy(extend(buffer, length), bytes, length);
}

/* libsmartcols refuses nothing that is asked of it here, unless it has no memory. */
static void must_succeed(int result)
{
	if (result < 0)
		must(NULL);
}

struct table *table_new(const char *const headings[])
{
	struct table *table = allocate(1, sizeof(*table));

	while (headings[table->column_count])
		table->column_count++;
	table->columns = allocate(table->column_count, sizeof(*table->columns));
	for (size_t i = 0; i < table->column_count; i++) {
		table->columns[i].right = *headings[i] == '>';
		table->columns[i].heading = must(strdup(headings[i] + table->columns[i].right));
	}
	return table;
}

void table_free(struct table *table)
{
	for (size_t i = 0; i < table->column_count; i++)
		free(table->columns[i].heading);
	free(table->texts.items);
	free(table->cells.items);
	free(table->columns);
	free(table);
}

static bool table_is_empty(const struct table *table)
{
	return !table->cells.count;
}

void table_style_column(struct table *table, size_t index, const char *style)
{
	table->columns[index].style = style;
}

void table_add_row(struct table *table)
{
	table->next_cell = table->cells.count;
	must_have(array_reserve(&table->cells, table->column_count));
	table->cells.count += table->column_count;
	memset(table->cells.items + table->next_cell, 0, table->column_count * sizeof(struct cell));
}

void table_add_text(struct table *table, const char *text)
{
	size_t index = table->next_cell++;
	struct column *column = &table->columns[index % table->column_count];

	if (!*text)
		return;

	AUTO_FREE char *escaped = is_plain_cell(text) ? NULL : escape_cell(text);
	size_t length = strlen(escaped ? escaped : text);
	struct cell cell = { table->texts.count, length, escaped ? shown_width(escaped) : length };

	append(&table->texts, escaped ? escaped : text, length + 1);
	table->cells.items[index] = cell;
	column->width = MAX(cell.width, column->width ? column->width : strlen(column->heading));
}

void table_add_cell(struct table *table, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	AUTO_FREE char *text = text_vformat(format, values);
	va_end(values);
	table_add_text(table, text);
}

/* How much narrower it can be. Numbers, which are aligned to the right, are never split. */
static size_t slack_of(const struct column *column)
{
	size_t least = MAX(NARROWEST_COLUMN, strlen(column->heading));

	return column->right || column->width < least ? 0 : column->width - least;
}

static struct column *slackest(const struct table *table)
{
	struct column *best = table->columns;

	for (size_t i = 1; i < table->column_count; i++)
		if (slack_of(&table->columns[i]) > slack_of(best))
			best = &table->columns[i];
	return best;
}

/* A table that cannot fit is left to the terminal, since lines folded twice are hard to read. */
static void fit(struct table *table, size_t indent, size_t limit)
{
	size_t total = indent;
	size_t slack = 0;

	for (size_t i = 0; i < table->column_count; i++) {
		if (table->columns[i].width)
			total += table->columns[i].width + strlen(SEPARATOR);
		slack += slack_of(&table->columns[i]);
	}
	limit += strlen(SEPARATOR);
	for (bool can_fit = total - slack <= limit; can_fit && total > limit; total--)
		slackest(table)->width--;
}

/* Takes one line's worth from *@rest. A space at the end would not be seen, so it waits. */
static char *take_piece(const char **rest, size_t width, const char *prefix)
{
	const char *start = *rest;
	size_t length = shown_length(start, width - strlen(prefix));

	while (length > 1 && start[length - 1] == ' ')
		length--;
	*rest = start[length] ? start + length : NULL;
	return text_format("%s%.*s", prefix, (int)length, start);
}

static void lay_out_row(const struct table *table, const struct cell *cells,
			struct libscols_table *grid)
{
	AUTO_FREE const char **rests = allocate(table->column_count, sizeof(*rests));
	bool more = true;

	for (size_t i = 0; i < table->column_count; i++)
		rests[i] = cells[i].length ? table->texts.items + cells[i].start : NULL;
	for (const char *prefix = ""; more; prefix = CONTINUATION) {
		struct libscols_line *line = must(scols_table_new_line(grid, NULL));

		more = false;
		for (size_t i = 0; i < table->column_count; i++) {
			const struct column *column = &table->columns[i];

			if (!rests[i])
				continue;
			must_succeed(scols_line_refer_data(
				line, i, take_piece(&rests[i], column->width, prefix)));
			if (column->style)
				scols_cell_set_color(scols_line_get_cell(line, i), column->style);
			more |= rests[i] != NULL;
		}
	}
}

static char *render(const struct table *table, bool colour)
{
	struct libscols_table *grid = must(scols_new_table());
	char *text = NULL;

	scols_table_enable_noencoding(grid, true);
	scols_table_enable_colors(grid, colour);
	scols_table_set_termforce(grid, SCOLS_TERMFORCE_NEVER);
	must_succeed(scols_table_set_column_separator(grid, SEPARATOR));
	for (size_t i = 0; i < table->column_count; i++) {
		const struct column *column = &table->columns[i];

		must(scols_table_new_column(grid, column->heading, 0,
					    (column->width ? 0 : SCOLS_FL_HIDDEN) |
						    (column->right ? SCOLS_FL_RIGHT : 0)));
	}
	for (size_t i = 0; i < table->cells.count; i += table->column_count)
		lay_out_row(table, table->cells.items + i, grid);
	must_succeed(scols_print_table_to_string(grid, &text));
	scols_unref_table(grid);
	return text;
}

static void print_rendered(const struct table *table, FILE *stream, const char *indent, bool colour)
{
	AUTO_FREE char *text = render(table, colour);

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		bool bold = colour && line == text;
		size_t length = strlen(line);

		while (length && line[length - 1] == ' ')
			length--;
		fprintf(stream, "%s%s%.*s%s\n", indent, bold ? STYLE_BOLD : "", (int)length, line,
			bold ? STYLE_PLAIN : "");
	}
}

/* *@owed spaces come first. They are only written if something follows them on the line. */
static void append_cell(struct buffer *line, size_t *owed, const struct column *column,
			const char *texts, struct cell cell)
{
	if (!column->width)
		return;

	size_t padding = column->width - cell.width;

	*owed += column->right ? padding : 0;
	if (cell.length) {
		memset(extend(line, *owed), ' ', *owed);
		append(line, texts + cell.start, cell.length);
		*owed = 0;
	}
	*owed += (column->right ? 0 : padding) + strlen(SEPARATOR);
}

/* @cells is NULL for the headings. */
static void append_line(struct buffer *output, const struct table *table, const struct cell *cells,
			const char *indent)
{
	size_t owed = 0;

	append(output, indent, strlen(indent));
	for (size_t i = 0; i < table->column_count; i++) {
		const struct column *column = &table->columns[i];
		size_t length = cells ? 0 : strlen(column->heading);

		append_cell(output, &owed, column, cells ? table->texts.items : column->heading,
			    cells ? cells[i] : (struct cell){ 0, length, length });
	}
	append(output, "\n", 1);
}

/* The same bytes as print_rendered() gives without colour, for a table that is not folded. */
static void print_directly(const struct table *table, FILE *stream, const char *indent)
{
	struct buffer output = { 0 };

	append_line(&output, table, NULL, indent);
	for (size_t i = 0; i < table->cells.count; i += table->column_count) {
		if (output.count >= OUTPUT_CHUNK) {
			fwrite(output.items, 1, output.count, stream);
			output.count = 0;
		}
		append_line(&output, table, table->cells.items + i, indent);
	}
	fwrite(output.items, 1, output.count, stream);
	free(output.items);
}

void table_print_for(struct table *table, FILE *stream, const char *indent,
		     struct terminal terminal)
{
	if (table_is_empty(table))
		return;
	if (terminal.columns)
		fit(table, strlen(indent), terminal.columns);
	if (terminal.columns || terminal.colour ||
	    table->cells.count <= LONG_TABLE * table->column_count)
		print_rendered(table, stream, indent, terminal.colour);
	else
		print_directly(table, stream, indent);
}

void table_print(struct table *table, FILE *stream, const char *indent)
{
	table_print_for(table, stream, indent, terminal_of(stream));
}
