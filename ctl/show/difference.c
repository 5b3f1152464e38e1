#include "ctl/show/difference.h"

#include <inttypes.h>

#include "ctl/cli/memory.h"
#include "ctl/client/change.h"
#include "ctl/client/vocabulary.h"
#include "ctl/json/maps.h"

static bool differ(const struct row *a, const struct row *b)
{
	return !a || !b || a->total.value != b->total.value ||
	       a->total.remainder != b->total.remainder || a->total.is_unset != b->total.is_unset ||
	       a->total.overflow != b->total.overflow || a->key->quality != b->key->quality;
}

static void compare_keys(struct channel_difference *channel, bool continues)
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
		bool has_left = continues && a && !channel_find_key(right->channel, a->key->id);

		if (has_left || differ(a, b))
			channel->keys[channel->key_count++] =
				(struct key_difference){ order <= 0 ? a->key : b->key, a, b,
							 has_left };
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

struct total expired_amount(const struct expired *expired)
{
	if (tally_metric_get_kind(expired->metric) != TALLY_METRIC_KIND_HISTOGRAM)
		return expired->total;
	return (struct total){ .value = expired->sample_count };
}

static void add_expired(struct channel_difference *channel, struct expired a, struct expired b)
{
	struct total was = expired_amount(&a);
	struct total change = expired_amount(&b);

	change.remainder -= total_real(&was);
	change.is_unset |= was.is_unset;
	if (a.series_count != b.series_count || total_real(&change))
		must_append(&channel->expired, (struct expired_difference){ a, b, change });
}

static void compare_expired(struct channel_difference *channel, const struct channel *a,
			    const struct channel *b, bool continues)
{
	AUTO_FREE struct total *totals = continues && b->expired_count ? channel_totals(a) : NULL;

	for (size_t i = 0; i < b->expired_count; i++) {
		const struct expired *now = &b->expired[i];
		const struct expired *was = channel_find_expired(a, now->metric);
		size_t count = channel->expired.count;

		add_expired(channel, was ? *was : (struct expired){ .metric = now->metric }, *now);
		if (continues && channel->expired.count > count) {
			struct expired gain = expired_since(a, totals, b, now);

			channel->expired.items[count].change = expired_amount(&gain);
		}
	}
	for (size_t i = 0; i < a->expired_count; i++)
		if (!channel_find_expired(b, a->expired[i].metric))
			add_expired(channel, a->expired[i],
				    (struct expired){ .metric = a->expired[i].metric });
}

static void release_channel(struct channel_difference *channel)
{
	sheet_free(channel->a);
	sheet_free(channel->b);
	free(channel->keys);
	free(channel->drops);
	free(channel->expired.items);
}

static void compare_channels(struct difference *difference, const struct channel *a,
			     const struct channel *b, const char *only_in, bool is_later)
{
	bool continues = is_later && !only_in && a->id == b->id && a->clear_count == b->clear_count;
	struct channel_difference channel = {
		.channel = a->name ? a : b,
		.only_in = only_in,
		.a = sheet_of_totals(a),
		.b = sheet_of_totals(b),
	};

	compare_keys(&channel, continues);
	compare_expired(&channel, a, b, continues);
	compare_drops(&channel, a, b);
	if (only_in || channel.key_count || channel.drop_count || channel.expired.count)
		difference->channels[difference->channel_count++] = channel;
	else
		release_channel(&channel);
}

struct difference *difference_between(const struct reading *a, const struct reading *b)
{
	static const struct channel absent;
	struct difference *difference = allocate(1, sizeof(*difference));
	bool is_later = is_same_session(a, b) && tally_snapshot_get_time(a->snapshot) <=
							 tally_snapshot_get_time(b->snapshot);

	difference->channels =
		allocate(a->channel_count + b->channel_count, sizeof(*difference->channels));
	for (size_t i = 0; i < a->channel_count; i++) {
		const struct channel *before = &a->channels[i];
		const struct channel *after = reading_find(b, before->type, before->name);

		compare_channels(difference, before, after ? after : &absent, after ? NULL : "A",
				 is_later);
	}
	for (size_t i = 0; i < b->channel_count; i++) {
		const struct channel *after = &b->channels[i];

		if (!reading_find(a, after->type, after->name))
			compare_channels(difference, &absent, after, "B", is_later);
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
	struct total a = key->a && !key->has_left ? key->a->total : (struct total){ 0 };
	struct total b = key->b ? key->b->total : (struct total){ 0 };

	if ((key->a && !row_is_counted(key->a)) || (key->b && !row_is_counted(key->b)) ||
	    kind_is_statistic(key->key->metric_kind) ||
	    (key->has_left && (!key->b || kind_is_level(key->key->metric_kind))))
		return NULL;
	if (!a.remainder && !b.remainder)
		return change_text(a.value, b.value, b.value < a.value, plus);
	b.remainder -= total_real(&a);
	return total_change_text(&b, plus);
}

char *total_change_text(const struct total *change, const char *plus)
{
	AUTO_FREE char *digits = total_text(change);

	return change->is_unset ? NULL : text_format("%s%s", *digits == '-' ? "" : plus, digits);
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
	if (key->has_left)
		record_flag(record, "has_left", true);
	document_add(document, record);
}

static void print_expired(struct document *document, const struct expired_difference *expired)
{
	struct json_object *record = record_new();
	AUTO_FREE char *change = total_change_text(&expired->change, "");

	record_metric_name(record, expired->a.metric);
	record_expired(record_child(record, "a"), &expired->a);
	record_expired(record_child(record, "b"), &expired->b);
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
	document_next_list(document, "expired");
	array_for_each (expired, &channel->expired)
		print_expired(document, expired);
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
