#include "ctl/json/difference.h"

#include "ctl/client/vocabulary.h"
#include "ctl/json/maps.h"

static void add_side(struct json_object *record, const char *name, const struct row *row)
{
	if (row)
		record_total(record_child(record, name), row);
	else
		record_set(record, name, NULL);
}

static void print_key(struct document *document, const struct key_difference *key)
{
	struct json_object *record = key_record(key->key);
	AUTO_FREE char *change = key_change_text(key, "");

	add_side(record, "a", key->a);
	add_side(record, "b", key->b);
	record_decimal(record, "change", change);
	document_add(document, record);
}

static void print_drop(struct document *document, const struct drop_difference *drop)
{
	struct json_object *record = record_new();
	AUTO_FREE char *change = drop_change_text(drop, "");

	record_text(record, "reason", tally_map_drop_reason_name(drop->reason));
	record_count(record, "a", drop->a);
	record_count(record, "b", drop->b);
	record_decimal(record, "change", change);
	document_add(document, record);
}

static void print_channel(struct document *document, const struct channel_difference *channel)
{
	struct json_object *record = record_new();

	record_text(record, "name", channel->channel->name);
	record_word(record, "type", channel_type_words, channel->channel->type);
	record_text(record, "only_in", channel->only_in);
	document_open(document, record, "keys");
	for (size_t i = 0; i < channel->key_count; i++)
		print_key(document, &channel->keys[i]);
	document_next_list(document, "drops");
	for (size_t i = 0; i < channel->drop_count; i++)
		print_drop(document, &channel->drops[i]);
	document_close(document);
}

static void fill_file(struct json_object *record, const char *path, const struct reading *reading)
{
	record_text(record, "file", path);
	record_reading(record, reading);
}

void print_difference(char *const paths[2], const struct reading *a, const struct reading *b)
{
	AUTO(difference) difference = difference_between(a, b);
	struct json_object *head = record_of_schema("diff");
	struct document document = { .stream = stdout };

	fill_file(record_child(head, "a"), paths[0], a);
	fill_file(record_child(head, "b"), paths[1], b);
	document_open(&document, head, "channels");
	for (size_t i = 0; i < difference->channel_count; i++)
		print_channel(&document, &difference->channels[i]);
	document_close(&document);
}
