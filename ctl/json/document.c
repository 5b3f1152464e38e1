#include "ctl/json/document.h"

#include <math.h>
#include <string.h>

#include "base/scoped.h"
#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/cli/unicode.h"
#include "ctl/cli/values.h"

/* Members can be added without raising it. */
#define SCHEMA_VERSION 1

struct json_object *record_new(void)
{
	return must(json_object_new_object());
}

struct json_object *record_of_schema(const char *schema)
{
	struct json_object *record = record_new();

	record_text(record, "schema", schema);
	record_count(record, "version", SCHEMA_VERSION);
	return record;
}

struct json_object *string_new(const char *text)
{
	if (!text)
		return NULL;

	AUTO_FREE char *encoded = utf8_encode_bytes(text, NULL);

	return must(json_object_new_string(encoded));
}

void record_set(struct json_object *record, const char *name, struct json_object *value)
{
	if (json_object_object_add(record, name, value))
		must(NULL);
}

void record_text(struct json_object *record, const char *name, const char *text)
{
	record_set(record, name, string_new(text));
}

void record_word(struct json_object *record, const char *name, const struct word *words, int value)
{
	record_text(record, name, word_text(words, value));
}

void record_flag(struct json_object *record, const char *name, bool flag)
{
	record_set(record, name, must(json_object_new_boolean(flag)));
}

void record_count(struct json_object *record, const char *name, uint64_t count)
{
	record_set(record, name, must(json_object_new_uint64(count)));
}

void record_integer(struct json_object *record, const char *name, int64_t integer)
{
	record_integer_if(record, name, true, integer);
}

void record_integer_if(struct json_object *record, const char *name, bool known, int64_t integer)
{
	record_set(record, name, known ? must(json_object_new_int64(integer)) : NULL);
}

void record_time(struct json_object *record, const char *name, uint64_t nanoseconds_since_epoch)
{
	AUTO_FREE char *text = format_time(nanoseconds_since_epoch);

	record_text(record, name, text);
}

void record_seconds(struct json_object *record, const char *name, double seconds)
{
	AUTO_FREE char *digits = text_format("%.6f", seconds);

	record_decimal(record, name, digits);
}

void record_instant(struct json_object *record, uint64_t nanoseconds_since_epoch)
{
	record_time(record, "time", nanoseconds_since_epoch);
	record_count(record, "time_ns", nanoseconds_since_epoch);
}

void record_decimal(struct json_object *record, const char *name, const char *digits)
{
	record_set(record, name,
		   digits ? must(json_object_new_double_s(strtod(digits, NULL), digits)) : NULL);
}

struct json_object *real_new(long double number)
{
	if (!isfinite((double)number))
		return NULL;

	AUTO_FREE char *digits = real_text(number);

	return must(json_object_new_double_s((double)number, digits));
}

void record_owner(struct json_object *record, uint64_t uid, const char *name)
{
	record_count(record, "owner_uid", uid);
	record_text(record, "owner_name", name);
}

struct json_object *record_child(struct json_object *record, const char *name)
{
	struct json_object *child = record_new();

	record_set(record, name, child);
	return child;
}

struct json_object *record_list(struct json_object *record, const char *name)
{
	struct json_object *list = must(json_object_new_array());

	record_set(record, name, list);
	return list;
}

void list_add(struct json_object *list, struct json_object *item)
{
	if (json_object_array_add(list, item))
		must(NULL);
}

struct json_object *list_add_record(struct json_object *list)
{
	struct json_object *record = record_new();

	list_add(list, record);
	return record;
}

#define LIST_AND_RECORD_END "]}"

const struct word listing_format_words[] = {
	{ "table", .value = false },
	{ "json", .value = true },
	{ 0 },
};

const struct option_spec listing_options[] = { LISTING_FORMAT_OPTION, { 0 } };

bool wants_json(const struct arguments *arguments)
{
	return arguments_choice(arguments, "format", false);
}

static void write_escape(FILE *stream, uint32_t character)
{
	if (character < 0x10000) {
		fprintf(stream, "\\u%04x", character);
		return;
	}
	character -= 0x10000;
	fprintf(stream, "\\u%04x\\u%04x", 0xd800 | character >> 10, 0xdc00 | (character & 0x3ff));
}

/* json-c escapes only the controls below a space, and terminals act on others too. */
static void write_safely(FILE *stream, const char *json, const char *end)
{
	bool shows_utf8 = locale_is_utf8();
	const char *pending = json;

	while (json < end) {
		uint32_t character;
		size_t length = utf8_decode(json, &character);
		const char *next = json + (length ? length : 1);

		if (character >= 0x7f && (!shows_utf8 || unicode_is_control(character))) {
			fwrite(pending, 1, json - pending, stream);
			write_escape(stream, character);
			pending = next;
		}
		json = next;
	}
	fwrite(pending, 1, end - pending, stream);
}

static void break_line(const struct document *document, unsigned int depth)
{
	if (!document->on_one_line)
		fprintf(document->stream, "\n%*s", (int)depth * 2, "");
}

/* Holds back @ending, with which the record's text ends. */
static void write_item(struct document *document, struct json_object *record, const char *ending)
{
	const int flags = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
	size_t length = 0;
	const char *json = must((void *)json_object_to_json_string_length(record, flags, &length));

	if (document->has_items)
		putc(',', document->stream);
	if (document->depth)
		break_line(document, document->depth);
	write_safely(document->stream, json, json + length - strlen(ending));
	json_object_put(record);
}

static void end_item(struct document *document)
{
	document->has_items = true;
	if (!document->depth)
		putc('\n', document->stream);
}

void document_add(struct document *document, struct json_object *record)
{
	write_item(document, record, "");
	end_item(document);
}

void document_open(struct document *document, struct json_object *record, const char *list)
{
	record_list(record, list);
	write_item(document, record, LIST_AND_RECORD_END);
	document->depth++;
	document->has_items = false;
}

static void leave_last_item(const struct document *document)
{
	if (document->has_items)
		break_line(document, document->depth - 1);
}

void document_next_list(struct document *document, const char *list)
{
	leave_last_item(document);
	fprintf(document->stream, "],\"%s\":[", list);
	document->has_items = false;
}

void document_close(struct document *document)
{
	leave_last_item(document);
	/* A document with a hole in it must not parse. */
	if (!ferror(document->stream))
		fputs(LIST_AND_RECORD_END, document->stream);
	document->depth--;
	end_item(document);
}

struct document begin_listing(const char *schema, const char *list)
{
	struct document document = { .stream = stdout };

	document_open(&document, record_of_schema(schema), list);
	return document;
}

void print_record(struct json_object *record)
{
	document_add(&(struct document){ .stream = stdout }, record);
}
