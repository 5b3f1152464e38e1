/*
 * Writes JSON a record at a time, so that a document of any size needs the memory of one record.
 * Each function frees the record that it is given. The caller checks the stream afterwards.
 */
#pragma once

#include <stdio.h>

#include "ctl/cli/arguments.h"
#include "ctl/json/record.h"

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
