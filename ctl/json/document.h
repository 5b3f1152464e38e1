/*
 * Writes JSON. A record is one small object, built in memory, which owns whatever is put into it. A
 * document is a stream of records, so one of any size needs only the memory of a record. Each
 * document function frees the record that it is given, and the caller checks the stream afterwards.
 */
#pragma once

#include <json_object.h>
#include <stdint.h>
#include <stdio.h>

#include "ctl/cli/arguments.h"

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

/* An integer in full, and any other number as the nearest double; null if it is not finite. */
struct json_object *real_new(long double number);

/* Sets "owner_uid" and "owner_name". */
void record_owner(struct json_object *record, uint64_t uid, const char *name);

/* These add an empty object or array, and lend it. */
struct json_object *record_child(struct json_object *record, const char *name);
struct json_object *record_list(struct json_object *record, const char *name);

void list_add(struct json_object *list, struct json_object *item);

/* Adds an empty object, and lends it. */
struct json_object *list_add_record(struct json_object *list);

/* Set the first two members, and leave the rest zero. */
struct document {
	FILE *stream;
	bool on_one_line;
	unsigned int depth; /* how many lists are open */
	bool has_items;     /* the innermost of them */
};

/* Writes @record, on a line of its own, as the next item or as the whole document. */
void document_add(struct document *document, struct json_object *record);

/* Likewise, but gives it one more member, the array @list, which takes the items that follow. */
void document_open(struct document *document, struct json_object *record, const char *list);

/* Ends the open array, and gives the same record another. */
void document_next_list(struct document *document, const char *list);

/* Ends the open array and its record. */
void document_close(struct document *document);

/* Begins a document on stdout that has only its schema and the array @list. */
struct document begin_listing(const char *schema, const char *list);

/* A whole document of one record, on stdout. */
void print_record(struct json_object *record);

extern const struct word listing_format_words[];

#define LISTING_FORMAT_OPTION                                              \
	{                                                                  \
		"format", 'f', "FORMAT", "What to write (default: table)", \
			.words = listing_format_words                      \
	}

/* For a verb that has no other option. */
extern const struct option_spec listing_options[];

/* What the LISTING_FORMAT_OPTION of @arguments says. */
bool wants_json(const struct arguments *arguments);
