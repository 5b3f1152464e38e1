/* Builds one small JSON object. Whatever is put into another is that one's from then on. */
#pragma once

#include <json_object.h>
#include <stdbool.h>
#include <stdint.h>

#include "ctl/cli/syntax.h"

struct json_object *record_new(void);

/* The first record of a document, which names its schema. */
struct json_object *record_of_schema(const char *schema);

/* Takes any bytes; see utf8_encode_bytes(). Here and below, NULL is JSON's null. */
struct json_object *string_new(const char *text);

void record_set(struct json_object *record, const char *name, struct json_object *value);
void record_text(struct json_object *record, const char *name, const char *text);
void record_word(struct json_object *record, const char *name, const struct word *words, int value);
void record_flag(struct json_object *record, const char *name, bool flag);
void record_count(struct json_object *record, const char *name, uint64_t count);
void record_integer(struct json_object *record, const char *name, int64_t integer);
void record_integer_if(struct json_object *record, const char *name, bool known, int64_t integer);
void record_time(struct json_object *record, const char *name, uint64_t nanoseconds_since_epoch);
void record_seconds(struct json_object *record, const char *name, double seconds);

/* Sets "time" and "time_ns". */
void record_instant(struct json_object *record, uint64_t nanoseconds_since_epoch);

/* Writes the number as it is spelled, so it need not fit a C type. */
void record_decimal(struct json_object *record, const char *name, const char *digits);

/* Sets "owner_uid" and "owner_name". */
void record_owner(struct json_object *record, uint64_t uid, const char *name);

/* These add an empty object or array, and lend it. */
struct json_object *record_child(struct json_object *record, const char *name);
struct json_object *record_list(struct json_object *record, const char *name);

void list_add(struct json_object *list, struct json_object *item);

/* Adds an empty object, and lends it. */
struct json_object *list_add_record(struct json_object *list);
