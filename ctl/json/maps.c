#include "ctl/json/maps.h"

#include "ctl/cli/values.h"
#include "ctl/client/labels.h"
#include "ctl/client/vocabulary.h"

void record_reading(struct json_object *record, const struct reading *reading)
{
	record_text(record, "session",
		    tally_session_info_get_name(tally_snapshot_get_session(reading->snapshot)));
	record_instant(record, tally_snapshot_get_time(reading->snapshot));
}

struct json_object *channel_record(const struct channel *channel)
{
	struct json_object *record = record_new();

	record_text(record, "name", channel->name);
	record_word(record, "type", channel_type_words, channel->type);
	record_count(record, "max_key_count", channel->max_key_count);

	struct json_object *drops = record_list(record, "drops");

	for (uint64_t i = 0; i < channel->drop_count; i++) {
		struct json_object *drop = list_add_record(drops);

		record_text(drop, "reason", tally_map_drop_reason_name(channel->drops[i].reason));
		record_count(drop, "count", channel->drops[i].count);
	}
	return record;
}

static struct json_object *labels_record(const struct key *key)
{
	AUTO(labels) labels = labels_of_key(key);
	struct json_object *record = record_new();

	for (size_t i = 0; i < labels->count; i++)
		record_text(record, labels->list[i].name, labels->list[i].value);
	return record;
}

struct json_object *key_record(const struct key *key)
{
	struct json_object *record = record_new();

	record_text(record, "key", key->text);
	record_text(record, "name", key->name);
	record_set(record, "labels", labels_record(key));
	record_word(record, "kind", key_kind_words, key->kind);
	if (key->kind == TALLY_MAP_KEY_KIND_HISTOGRAM_BUCKET) {
		record_integer_if(record, "lowest", key->lowest != INT64_MIN, key->lowest);
		record_integer_if(record, "highest", key->highest != INT64_MAX, key->highest);
	}
	record_flag(record, "can_fall", key->can_fall);
	return record;
}

void record_total(struct json_object *record, const struct row *row)
{
	record_integer_if(record, "value", row_is_counted(row), row->total.value);
	record_flag(record, "overflow", row->total.overflow);
	record_word(record, "quality", key_quality_words, row->key->quality);
	record_text(record, "note", *row->key->note ? row->key->note : NULL);
	if (!row->key->time_enabled)
		return;
	record_count(record, "time_enabled_ns", row->key->time_enabled);
	record_count(record, "time_running_ns", row->key->time_running);
	record_integer_if(record, "estimate", row->key->has_estimate, (int64_t)row->key->estimate);
}

struct json_object *row_record(const struct row *row)
{
	struct json_object *record = key_record(row->key);

	record_total(record, row);
	return record;
}

void record_group(struct json_object *record, const struct group *group)
{
	const char *owner = group ? group->owner_name : NULL;

	record_text(record, "group_type", group ? word_text(group_type_words, group->type) : NULL);
	record_integer_if(record, "owner_id", owner, owner ? (int64_t)group->owner_id : 0);
	record_text(record, "owner_name", owner);
}
