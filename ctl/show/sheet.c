#include "ctl/show/sheet.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/show/histogram.h"

static int compare_rows(const void *a, const void *b)
{
	return key_compare(((const struct row *)a)->key, ((const struct row *)b)->key);
}

static void index_rows(struct sheet *sheet)
{
	for (size_t i = 0; i < sheet->row_count; i++)
		sheet->row_of_key[sheet->rows[i].key - sheet->keys] = &sheet->rows[i];
}

struct sheet *sheet_new(const struct channel *channel, const struct selection *selection)
{
	struct sheet *sheet = allocate(1, sizeof(*sheet));

	sheet->selection = selection;
	sheet->seconds = channel->seconds;
	sheet->keys = channel->keys;
	sheet->key_count = channel->key_count;
	sheet->rows = allocate(sheet->key_count, sizeof(*sheet->rows));
	sheet->row_of_key = allocate(sheet->key_count, sizeof(*sheet->row_of_key));
	for (size_t i = 0; i < sheet->key_count; i++) {
		const struct key *key = &channel->keys[i];
		bool in_histogram = key->kind != TALLY_MAP_KEY_KIND_COUNTER &&
				    key->kind <= TALLY_MAP_KEY_KIND_HISTOGRAM_COUNT &&
				    selects_key(selection, key, key->series);

		if (in_histogram || selects_key(selection, key, key->text))
			sheet->rows[sheet->row_count++] =
				(struct row){ .key = key, .in_histogram = in_histogram };
	}
	qsort(sheet->rows, sheet->row_count, sizeof(*sheet->rows), compare_rows);
	index_rows(sheet);
	return sheet;
}

void sheet_free(struct sheet *sheet)
{
	free(sheet->rows);
	free(sheet->row_of_key);
	free(sheet);
}

static void add_group(struct sheet *sheet, const struct group *group, int cpu)
{
	for (uint64_t i = 0; i < group->entry_count; i++) {
		struct entry entry = group_entry(group, i);
		struct row *row =
			entry.key < sheet->key_count ? sheet->row_of_key[entry.key] : NULL;
		bool on_cpu = cpu == EVERY_CPU ? selects_cpu(sheet->selection, entry.cpu)
					       : entry.cpu == (unsigned int)cpu;

		if (row && (on_cpu || group->type == TALLY_MAP_GROUP_TYPE_SHARED))
			total_add(&row->total, &entry);
	}
}

void sheet_fill(struct sheet *sheet, const struct group *groups, size_t count, int cpu)
{
	for (size_t i = 0; i < sheet->row_count; i++)
		sheet->rows[i].total = (struct total){ 0 };
	for (size_t i = 0; i < count; i++) {
		if (selects_group(sheet->selection, &groups[i]))
			add_group(sheet, &groups[i], cpu);
	}
}

struct sheet *sheet_of_totals(const struct channel *channel)
{
	static const struct selection everything;
	struct sheet *sheet = sheet_new(channel, &everything);

	sheet_fill(sheet, channel->groups, channel->group_count, EVERY_CPU);
	return sheet;
}

struct item sheet_item_at(const struct sheet *sheet, size_t index)
{
	const struct row *rows = &sheet->rows[index];
	size_t count = 1;

	if (!rows->in_histogram)
		return (struct item){ rows, count, rows->total.value };
	while (index + count < sheet->row_count &&
	       strcmp(rows[count].key->series, rows->key->series) == 0)
		count++;
	return (struct item){ rows, count, histogram_sample_count(rows, count) };
}

void sheet_keep_item(struct sheet *sheet, size_t key)
{
	const struct row *wanted = sheet->row_of_key[key];
	struct item item = { .rows = sheet->rows };

	while (wanted && item.rows + item.row_count <= wanted)
		item = sheet_item_at(sheet, item.rows + item.row_count - sheet->rows);
	memmove(sheet->rows, item.rows, item.row_count * sizeof(*sheet->rows));
	sheet->row_count = item.row_count;
	for (size_t i = 0; i < sheet->key_count; i++)
		sheet->row_of_key[i] = NULL;
	index_rows(sheet);
}

bool row_is_counted(const struct row *row)
{
	return row->key->quality != TALLY_MAP_KEY_QUALITY_NOT_COUNTED;
}

/* By hand, since printf() would take much of a long table's time. */
const char *row_value_in(char buffer[VALUE_TEXT_SIZE], const struct row *row)
{
	int64_t value = row->total.value;
	uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
	char *start = buffer + VALUE_TEXT_SIZE - 1;

	if (!row_is_counted(row))
		return "not counted";
	*start = '\0';
	do
		*--start = (char)('0' + magnitude % 10);
	while (magnitude /= 10);
	if (value < 0)
		*--start = '-';
	return start;
}

char *row_value_text(const struct row *row)
{
	char buffer[VALUE_TEXT_SIZE];

	return must(strdup(row_value_in(buffer, row)));
}
