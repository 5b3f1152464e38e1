#include "ctl/export/format.h"

#include "ctl/show/maps.h"

#define INDEX(name) INDEX_##name,
#define WORD(name) { #name, .value = INDEX_##name },
#define ADDRESS(name) &format_##name,

enum {
	FORMATS(INDEX)
};

const struct word format_words[] = { FORMATS(WORD){ 0 } };

static const struct format *const formats[] = { FORMATS(ADDRESS) };

const struct format *format_chosen(const struct arguments *arguments, const struct format *fallback)
{
	const struct argument *format = arguments_find(arguments, "format");

	return format ? formats[format->choice] : fallback;
}

static void write_tables(FILE *stream, const struct reading *reading)
{
	show_maps(stream, reading, &(struct selection){ 0 });
}

const struct format format_table = { .write = write_tables, .comment = "" };
