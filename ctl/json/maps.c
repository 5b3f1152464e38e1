#include "ctl/json/maps.h"

#include "ctl/cli/values.h"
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

static struct json_object *labels_record(const struct tally_series *series)
{
	const struct tally_metric *metric = tally_series_get_metric(series);
	struct json_object *record = record_new();

	for (size_t i = 0; i < tally_metric_get_label_count(metric); i++)
		record_text(record, tally_metric_get_label_at_index(metric, i),
			    tally_series_get_label_value_at_index(series, i));
	return record;
}

struct json_object *metric_record(const struct tally_metric *metric)
{
	enum tally_metric_kind kind = tally_metric_get_kind(metric);
	struct json_object *record = record_new();

	record_text(record, "name", tally_metric_get_name(metric));
	record_text(record, "kind", tally_metric_kind_name(kind));

	struct json_object *labels = record_list(record, "labels");

	for (size_t i = 0; i < tally_metric_get_label_count(metric); i++)
		list_add(labels, string_new(tally_metric_get_label_at_index(metric, i)));
	record_text(record, "unit", tally_metric_get_unit(metric));
	record_text(record, "description", tally_metric_get_description(metric));

	struct json_object *bounds = record_list(record, "bounds");

	for (size_t i = 0; i < tally_metric_get_bound_count(metric); i++)
		list_add(bounds, json_object_new_int64(tally_metric_get_bound_at_index(metric, i)));
	return record;
}

struct json_object *key_record(const struct key *key)
{
	struct json_object *record = record_new();

	record_text(record, "key", key->text);
	record_text(record, "name", key->name);
	record_set(record, "labels", labels_record(key->owner));
	record_word(record, "kind", key_kind_words, key->kind);
	if (key->kind == TALLY_MAP_KEY_KIND_HISTOGRAM_BUCKET) {
		record_integer_if(record, "lowest", key->lowest != INT64_MIN, key->lowest);
		record_integer_if(record, "highest", key->highest != INT64_MAX, key->highest);
	}
	record_flag(record, "can_fall", key->can_fall);
	if (key->unit)
		record_text(record, "unit", key->unit);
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
