#include "ctl/show/difference.h"

#include <inttypes.h>

#include "ctl/cli/memory.h"
#include "ctl/client/vocabulary.h"
#include "ctl/json/maps.h"

static bool differ(const struct row *a, const struct row *b)
{
	return !a || !b || a->total.value != b->total.value ||
	       a->total.overflow != b->total.overflow || a->key->quality != b->key->quality;
}

static void compare_keys(struct channel_difference *channel)
{
	const struct sheet *left = channel->a;
	const struct sheet *right = channel->b;

	channel->keys = allocate(left->row_count + right->row_count, sizeof(*channel->keys));
	for (size_t i = 0, j = 0; i < left->row_count || j < right->row_count;) {
		int order = i == left->row_count ? 1 : -1;

		if (i < left->row_count && j < right->row_count)
			order = key_compare(left->rows[i].key, right->rows[j].key);

		const struct row *a = order <= 0 ? &left->rows[i++] : NULL;
		const struct row *b = order >= 0 ? &right->rows[j++] : NULL;

		if (differ(a, b))
			channel->keys[channel->key_count++] =
				(struct key_difference){ order <= 0 ? a->key : b->key, a, b };
	}
}

static void add_drop(struct channel_difference *channel, struct drop_difference drop)
{
	if (drop.a != drop.b)
		channel->drops[channel->drop_count++] = drop;
}

static void compare_drops(struct channel_difference *channel, const struct channel *a,
			  const struct channel *b)
{
	channel->drops = allocate(a->drop_count + b->drop_count, sizeof(*channel->drops));
	for (size_t i = 0; i < a->drop_count; i++) {
		const struct drop *drop = &a->drops[i];

		add_drop(channel, (struct drop_difference){ drop->reason, drop->count,
							    channel_dropped(b, drop->reason) });
	}
	for (size_t i = 0; i < b->drop_count; i++) {
		const struct drop *drop = &b->drops[i];

		if (!channel_dropped(a, drop->reason))
			add_drop(channel, (struct drop_difference){ drop->reason, 0, drop->count });
	}
}

static void release_channel(struct channel_difference *channel)
{
	sheet_free(channel->a);
	sheet_free(channel->b);
	free(channel->keys);
	free(channel->drops);
}

static void compare_channels(struct difference *difference, const struct channel *a,
			     const struct channel *b, const char *only_in)
{
	struct channel_difference channel = {
		.channel = a->name ? a : b,
		.only_in = only_in,
		.a = sheet_of_totals(a),
		.b = sheet_of_totals(b),
	};

	compare_keys(&channel);
	compare_drops(&channel, a, b);
	if (only_in || channel.key_count || channel.drop_count)
		difference->channels[difference->channel_count++] = channel;
	else
		release_channel(&channel);
}

struct difference *difference_between(const struct reading *a, const struct reading *b)
{
	static const struct channel absent;
	struct difference *difference = allocate(1, sizeof(*difference));

	difference->channels =
		allocate(a->channel_count + b->channel_count, sizeof(*difference->channels));
	for (size_t i = 0; i < a->channel_count; i++) {
		const struct channel *before = &a->channels[i];
		const struct channel *after = reading_find(b, before->type, before->name);

		compare_channels(difference, before, after ? after : &absent, after ? NULL : "A");
	}
	for (size_t i = 0; i < b->channel_count; i++) {
		const struct channel *after = &b->channels[i];

		if (!reading_find(a, after->type, after->name))
			compare_channels(difference, &absent, after, "B");
	}
	return difference;
}

void difference_free(struct difference *difference)
{
	for (size_t i = 0; i < difference->channel_count; i++)
		release_channel(&difference->channels[i]);
	free(difference->channels);
	free(difference);
}

static char *change_text(uint64_t a, uint64_t b, bool fell, const char *plus)
{
	return text_format("%s%" PRIu64, fell ? "-" : plus, fell ? a - b : b - a);
}

char *key_change_text(const struct key_difference *key, const char *plus)
{
	int64_t a = key->a ? key->a->total.value : 0;
	int64_t b = key->b ? key->b->total.value : 0;

	if ((key->a && !row_is_counted(key->a)) || (key->b && !row_is_counted(key->b)))
		return NULL;
	return change_text(a, b, b < a, plus);
}

char *drop_change_text(const struct drop_difference *drop, const char *plus)
{
	return change_text(drop->a, drop->b, drop->b < drop->a, plus);
}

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
