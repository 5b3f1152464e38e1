#include "ctl/show/page.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/table.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/show/histogram.h"

/* Keys that are inexact for one cause share one. */
struct footnotes {
	const char **texts;
	size_t count;
};

static bool is_zero(const struct item *item)
{
	for (const struct row *row = item->rows; row < item->rows + item->row_count; row++) {
		if (row->total.value || row->total.overflow || !row_is_counted(row))
			return false;
	}
	return true;
}

/* Equal values stay in ascending order of key. */
static int compare_items(const void *left, const void *right, void *context)
{
	const struct selection *selection = context;
	const struct item *a = left;
	const struct item *b = right;
	int by_key = COMPARE(a->rows, b->rows);
	int order = selection->sort_by_value ? COMPARE(a->value, b->value) : by_key;

	if (!order)
		return by_key;
	return selection->descending ? -order : order;
}

struct items choose_items(const struct sheet *sheet)
{
	const struct selection *selection = sheet->selection;
	struct items items = { .list = allocate(sheet->row_count, sizeof(*items.list)) };

	for (size_t i = 0; i < sheet->row_count;) {
		struct item item = sheet_item_at(sheet, i);

		if (!selection->hide_zeros || !is_zero(&item))
			items.list[items.count++] = item;
		i += item.row_count;
	}
	if (selection->sort_by_value || selection->descending)
		qsort_r(items.list, items.count, sizeof(*items.list), compare_items,
			(void *)selection);
	if (selection->limit && items.count > selection->limit)
		items.left_out = items.count - selection->limit;
	items.count -= items.left_out;
	return items;
}

static size_t footnote_number(struct footnotes *footnotes, const char *text)
{
	for (size_t i = 0; i < footnotes->count; i++) {
		if (strcmp(footnotes->texts[i], text) == 0)
			return i + 1;
	}
	footnotes->texts[footnotes->count] = text;
	return ++footnotes->count;
}

static char *describe_row(const struct row *row, struct footnotes *footnotes)
{
	const struct key *key = row->key;
	char *note = NULL;

	if (key->is_nanoseconds && row_is_counted(row))
		note = text_format("%.3f ms", (double)row->total.value / 1e6);
	if (row->total.overflow)
		text_join(&note, ", ", "overflow");
	if (key->quality != TALLY_MAP_KEY_QUALITY_EXACT) {
		AUTO_FREE char *mark = text_format("[%zu]", footnote_number(footnotes, key->note));

		if (row_is_counted(row))
			text_join(&note, ", ", word_text(key_quality_words, key->quality));
		text_join(&note, " ", mark);
	}
	return note;
}

/* Gives how many there were. */
static size_t show_counters(FILE *stream, const struct items *items, double seconds)
{
	AUTO(table)
	table = table_new(
		(const char *[]){ "KEY", seconds ? ">DELTA" : ">VALUE", ">RATE/s", "NOTE", NULL });
	AUTO_FREE const char **texts = allocate(items->count, sizeof(*texts));
	struct footnotes footnotes = { .texts = texts };
	size_t shown = 0;

	table_style_column(table, 3, STYLE_WARNING);
	for (size_t i = 0; i < items->count; i++) {
		const struct row *row = items->list[i].rows;

		if (row->in_histogram)
			continue;

		char value[VALUE_TEXT_SIZE];
		AUTO_FREE char *note = describe_row(row, &footnotes);

		table_add_row(table);
		table_add_text(table, row->key->text);
		table_add_text(table, row_value_in(value, row));
		if (seconds && row_is_counted(row))
			table_add_cell(table, "%.2f", (double)row->total.value / seconds);
		else
			table_add_text(table, "");
		table_add_text(table, note ? note : "");
		shown++;
	}
	table_print(table, stream, "");
	for (size_t i = 0; i < footnotes.count; i++)
		print_line(stream, "[%zu] %s", i + 1, texts[i]);
	return shown;
}

void show_page(FILE *stream, const struct sheet *sheet)
{
	struct items items = choose_items(sheet);
	size_t shown = show_counters(stream, &items, sheet->seconds);

	for (size_t i = 0; i < items.count; i++) {
		if (!items.list[i].rows->in_histogram)
			continue;
		if (shown++)
			putc('\n', stream);
		show_histogram(stream, terminal_of(stream), items.list[i].rows,
			       items.list[i].row_count, sheet->seconds);
	}
	if (items.left_out)
		print_line(stream, "(%zu more)", items.left_out);
	else if (!shown)
		print_line(stream, sheet->key_count ? "(nothing selected)" : "(no keys)");
	free(items.list);
}
