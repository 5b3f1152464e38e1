#include "ctl/cli/table.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"

#define SEPARATOR "  "
#define CONTINUATION_INSET 2
/* Has room for a continuation and an escape. */
#define NARROWEST_COLUMN 8
#define OUTPUT_CHUNK 32768

/* Zero is empty. */
struct cell {
	size_t start; /* in the table's texts */
	uint32_t length;
	uint32_t width;
};

struct column {
	struct cell heading;
	bool right;
	const char *style;
	size_t width; /* 0 while it is empty */
};

struct buffer {
	ARRAY(char);
};

struct table {
	struct column *columns;
	size_t column_count;
	struct buffer texts; /* of the headings and cells: escaped, and each with its terminator */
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

static void append_text(struct buffer *buffer, const char *text)
{
	append(buffer, text, strlen(text));
}

static struct cell store(struct table *table, const char *text)
{
	AUTO_FREE char *escaped = is_plain_cell(text) ? NULL : escape_cell(text);
	size_t length = strlen(escaped ? escaped : text);
	struct cell cell = { table->texts.count, length, escaped ? shown_width(escaped) : length };

	append(&table->texts, escaped ? escaped : text, length + 1);
	return cell;
}

struct table *table_new(const char *const headings[])
{
	struct table *table = allocate(1, sizeof(*table));

	while (headings[table->column_count])
		table->column_count++;
	table->columns = allocate(table->column_count, sizeof(*table->columns));
	for (size_t i = 0; i < table->column_count; i++) {
		table->columns[i].right = *headings[i] == '>';
		table->columns[i].heading = store(table, headings[i] + table->columns[i].right);
	}
	return table;
}

void table_free(struct table *table)
{
	free(table->texts.items);
	free(table->cells.items);
	free(table->columns);
	free(table);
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

	struct cell cell = store(table, text);

	table->cells.items[index] = cell;
	column->width = MAX(cell.width, column->width ? column->width : column->heading.width);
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
	size_t least = MAX(NARROWEST_COLUMN, column->heading.width);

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

/* Takes as much of @rest as fills @width. A space at the end would not be seen, so it waits. */
static struct cell take_piece(const struct table *table, struct cell *rest, size_t width)
{
	const char *text = table->texts.items + rest->start;
	struct cell piece = *rest;

	if (rest->width > width) {
		piece.length = shown_length(text, width);
		while (piece.length > 1 && text[piece.length - 1] == ' ')
			piece.length--;
		piece.width -= shown_width(text + piece.length);
	}
	rest->start += piece.length;
	rest->length -= piece.length;
	rest->width -= piece.width;
	return piece;
}

/*
 * Adds one line of a row, and takes what that shows out of the cells in @rests. Each cell's text
 * goes
 * @inset columns to the right. Gives whether any has more to show.
 */
static bool append_line(struct buffer *output, const struct table *table, struct cell *rests,
			size_t inset, bool colour)
{
	size_t owed = 0; /* spaces, which are only written if something follows them */
	bool has_more = false;

	for (size_t i = 0; i < table->column_count; i++) {
		const struct column *column = &table->columns[i];

		if (!column->width)
			continue;
		if (!rests[i].length) {
			owed += column->width + strlen(SEPARATOR);
			continue;
		}

		struct cell piece = take_piece(table, &rests[i], column->width - inset);
		size_t before = column->right ? column->width - piece.width : inset;
		const char *style = colour ? column->style : NULL;

		memset(extend(output, owed + before), ' ', owed + before);
		if (style)
			append_text(output, style);
		append(output, table->texts.items + piece.start, piece.length);
		if (style)
			append_text(output, STYLE_PLAIN);
		owed = column->width - before - piece.width + strlen(SEPARATOR);
		has_more |= rests[i].length != 0;
	}
	return has_more;
}

void table_print_for(struct table *table, FILE *stream, const char *indent,
		     struct terminal terminal)
{
	AUTO_FREE struct cell *rests = allocate(table->column_count, sizeof(*rests));
	struct buffer output = { 0 };

	if (!table->cells.count)
		return;
	if (terminal.columns)
		fit(table, strlen(indent), terminal.columns);
	for (size_t i = 0; i < table->column_count; i++)
		rests[i] = table->columns[i].heading;
	append_text(&output, indent);
	append_text(&output, terminal.colour ? STYLE_BOLD : "");
	append_line(&output, table, rests, 0, false);
	append_text(&output, terminal.colour ? STYLE_PLAIN "\n" : "\n");
	for (size_t i = 0; i < table->cells.count; i += table->column_count) {
		if (output.count >= OUTPUT_CHUNK) {
			fwrite(output.items, 1, output.count, stream);
			output.count = 0;
		}
		memcpy(rests, table->cells.items + i, table->column_count * sizeof(*rests));
		for (size_t inset = 0, has_more = true; has_more; inset = CONTINUATION_INSET) {
			append_text(&output, indent);
			has_more = append_line(&output, table, rests, inset, terminal.colour);
			append_text(&output, "\n");
		}
	}
	fwrite(output.items, 1, output.count, stream);
	free(output.items);
}

void table_print(struct table *table, FILE *stream, const char *indent)
{
	table_print_for(table, stream, indent, terminal_of(stream));
}
