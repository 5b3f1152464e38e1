#include "ctl/json/record.h"

#include "base/scoped.h"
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
