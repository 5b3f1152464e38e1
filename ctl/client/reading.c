/* The accessors refuse only a NULL object or a bad index, so their statuses are not checked. */
#include "ctl/client/reading.h"

#include <math.h>
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"

static void load_keys(struct channel *channel)
{
	tally_map_key_set_get_count(channel->key_set, &channel->key_count);
	channel->keys = allocate(channel->key_count, sizeof(*channel->keys));
	for (uint64_t i = 0; i < channel->key_count; i++) {
		struct key *key = &channel->keys[i];
		const struct tally_map_key *source = NULL;

		tally_map_key_set_get_at_index(channel->key_set, i, &source);
		tally_map_key_string_get_string(source, &key->text);
		tally_map_key_get_index(source, &key->id);
		key->source = source;
		key->owner = tally_series_of_key(source);
		key->metric_kind = tally_metric_get_kind(tally_series_get_metric(key->owner));
		key->unit = tally_metric_get_unit(tally_series_get_metric(key->owner));
		tally_map_key_get_name(source, &key->name);
		tally_map_key_can_fall(source, &key->can_fall);
		tally_map_key_get_series(source, &key->series);
		tally_map_key_get_kind(source, &key->kind);
		tally_map_key_get_quality(source, &key->quality);
		tally_map_key_get_note(source, &key->note);
		tally_map_key_get_times(source, &key->time_enabled, &key->time_running);
		key->has_estimate = !tally_map_key_get_estimate(source, &key->estimate);
		if (key->kind != TALLY_MAP_KEY_KIND_HISTOGRAM_BUCKET)
			continue;
		tally_map_key_get_bucket_bounds(source, &key->lowest, &key->highest);
		key->has_real_bounds =
			!tally_map_key_get_real_bucket_bounds(source, &key->above, &key->up_to);
	}
}

struct expired metric_expired(const struct tally_metric *metric)
{
	return (struct expired){
		.metric = metric,
		.series_count = tally_metric_get_expired_series_count(metric),
		.total.value = tally_metric_get_expired_value(metric),
		.total.overflow = tally_metric_has_expired_overflow(metric),
		.total.is_unset = kind_is_statistic(tally_metric_get_kind(metric)),
		.total.remainder = tally_metric_get_expired_remainder(metric),
		.sample_count = tally_metric_get_expired_sample_count(metric),
	};
}

bool expired_is_empty(const struct expired *expired)
{
	return !expired->series_count && !expired->sample_count && !expired->total.value &&
	       expired->total.remainder == 0 && !expired->total.overflow;
}

static void load_expired(struct channel *channel)
{
	ARRAY(struct expired) list = { 0 };

	for (size_t i = 0; i < tally_map_key_set_get_metric_count(channel->key_set); i++) {
		const struct tally_metric *metric =
			tally_map_key_set_get_metric_at_index(channel->key_set, i);
		struct expired expired = metric_expired(metric);

		if (!expired_is_empty(&expired))
			must_append(&list, expired);
	}
	channel->expired = list.items;
	channel->expired_count = list.count;
}

int group_compare(const void *left, const void *right)
{
	const struct group *a = left;
	const struct group *b = right;

	if (a->type != b->type)
		return COMPARE(a->type, b->type);
	if (a->owner_id != b->owner_id)
		return COMPARE(a->owner_id, b->owner_id);
	return COMPARE(a->id, b->id);
}

static bool load_groups(struct channel *channel)
{
	tally_map_group_set_get_count(channel->group_set, &channel->group_count);
	channel->groups = allocate(channel->group_count, sizeof(*channel->groups));
	for (uint64_t i = 0; i < channel->group_count; i++) {
		struct group *group = &channel->groups[i];
		const struct tally_map_group *source = NULL;

		tally_map_group_set_get_at_index(channel->group_set, i, &source);
		tally_map_group_get_id(source, &group->id);
		tally_map_group_get_type(source, &group->type);
		tally_map_group_get_effective_value_type(source, &group->value_type);
		if (!tally_map_group_user_get_owner_id(source, &group->owner_id))
			tally_map_group_user_get_owner_name(source, &group->owner_name);
		if (tally_map_group_get_values(source, &group->values))
			return false;
		tally_map_values_set_get_count(group->values, &group->map_count);
		tally_map_values_set_get_entry_count(group->values, &group->entry_count);
		tally_map_values_set_has_details(group->values, &group->has_details);
	}
	qsort(channel->groups, channel->group_count, sizeof(*channel->groups), group_compare);
	return true;
}

static void load_drops(struct channel *channel, const struct tally_map_drop_set *drops)
{
	tally_map_drop_set_get_count(drops, &channel->drop_count);
	channel->drops = allocate(channel->drop_count, sizeof(*channel->drops));
	for (uint64_t i = 0; i < channel->drop_count; i++)
		tally_map_drop_set_get_at_index(drops, i, &channel->drops[i].reason,
						&channel->drops[i].count);
}

static bool load_channel(struct channel *channel, const struct tally_map_channel *source)
{
	AUTO(tally_map_drop_set) drops = NULL;
	enum tally_map_channel_dead_group_policy policy;

	if (tally_map_channel_get_keys(source, &channel->key_set) ||
	    tally_map_channel_get_groups(source, &channel->group_set) ||
	    tally_map_channel_get_drops(source, &drops))
		return false;
	tally_map_channel_get_name(source, &channel->name);
	tally_map_channel_get_type(source, &channel->type);
	tally_map_channel_get_max_key_count(source, &channel->max_key_count);
	tally_map_channel_get_id(source, &channel->id);
	tally_map_channel_get_clear_count(source, &channel->clear_count);
	if (!tally_map_channel_user_get_dead_group_policy(source, &policy)) {
		channel->drops_dead_groups = policy == TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_DROP;
		channel->sums_dead_groups = !channel->drops_dead_groups;
	}
	load_keys(channel);
	load_expired(channel);
	load_drops(channel, drops);
	return load_groups(channel);
}

struct reading *reading_of_snapshot(struct tally_snapshot *snapshot)
{
	const struct tally_session_info *session = tally_snapshot_get_session(snapshot);
	AUTO(reading) reading = allocate(1, sizeof(*reading));

	reading->snapshot = snapshot;
	reading->channel_count = tally_session_info_get_channel_count(session);
	reading->channels = allocate(reading->channel_count, sizeof(*reading->channels));
	for (size_t i = 0; i < reading->channel_count; i++) {
		if (!load_channel(&reading->channels[i],
				  tally_session_info_get_channel_at_index(session, i)))
			return NULL;
	}
	return TAKE(reading);
}

static int load(const struct client *client, struct tally_snapshot *snapshot, struct reading **out)
{
	*out = reading_of_snapshot(snapshot);
	if (!*out)
		return FAIL(EXIT_FAILED, "cannot read the snapshot: %s",
			    tally_errmsg(client->handle, tally_errno(client->handle)));
	return EXIT_OK;
}

int reading_of_session(const struct client *client, const char *session, unsigned int flags,
		       struct reading **out)
{
	struct tally_snapshot *snapshot = NULL;
	int status = client_check_names(
		client, tally_take_snapshot(client->handle, session, flags, &snapshot), session,
		NULL);

	return status ? status : load(client, snapshot, out);
}

int reading_of_channel(const struct client *client, const struct tally_map_channel *channel,
		       unsigned int flags, struct reading **out)
{
	struct tally_snapshot *snapshot = NULL;
	int status = client_check(client, tally_take_channel_snapshot(channel, flags, &snapshot));

	return status ? status : load(client, snapshot, out);
}

void reading_free(struct reading *reading)
{
	for (size_t i = 0; i < reading->channel_count; i++) {
		struct channel *channel = &reading->channels[i];

		for (uint64_t j = 0; j < channel->group_count; j++)
			tally_map_values_set_destroy(channel->groups[j].values);
		tally_map_group_set_destroy(channel->group_set);
		tally_map_key_set_destroy(channel->key_set);
		free(channel->keys);
		free(channel->groups);
		free(channel->drops);
		free(channel->expired);
	}
	tally_snapshot_destroy(reading->snapshot);
	free(reading->channels);
	free(reading);
}

bool reading_is_totals(const struct reading *reading)
{
	return reading->channel_count && reading->channels->group_count &&
	       reading->channels->groups->type == TALLY_MAP_GROUP_TYPE_TOTAL;
}

struct channel *reading_find(const struct reading *reading, enum tally_map_channel_type type,
			     const char *name)
{
	for (size_t i = 0; i < reading->channel_count; i++) {
		struct channel *channel = &reading->channels[i];

		if (channel->type == type && strcmp(channel->name, name) == 0)
			return channel;
	}
	return NULL;
}

void channel_add_uncounted(struct channel *channel, const char *text, const char *note)
{
	channel->keys =
		must(reallocarray(channel->keys, channel->key_count + 1, sizeof(*channel->keys)));
	channel->keys[channel->key_count++] = (struct key){
		.id = UINT64_MAX,
		.text = text,
		.name = text,
		.series = text,
		.quality = TALLY_MAP_KEY_QUALITY_NOT_COUNTED,
		.note = note,
	};
}

const struct key *channel_key(const struct channel *channel, const struct tally_map_key *source)
{
	uint64_t position;

	return tally_map_key_get_position(source, &position) ? NULL : &channel->keys[position];
}

static int compare_id_with_key(const void *id, const void *key)
{
	return COMPARE(*(const uint64_t *)id, ((const struct key *)key)->id);
}

const struct key *channel_find_key(const struct channel *channel, uint64_t id)
{
	if (id < channel->key_count && channel->keys[id].id == id)
		return &channel->keys[id];
	return bsearch(&id, channel->keys, channel->key_count, sizeof(struct key),
		       compare_id_with_key);
}

struct total *channel_totals(const struct channel *channel)
{
	struct total *totals = allocate(channel->key_count, sizeof(*totals));
	struct detailed_sets sets = { 0 };

	for (uint64_t i = 0; i < channel->group_count; i++) {
		detailed_sets_add(&sets, &channel->groups[i]);
		for (uint64_t j = 0; j < channel->groups[i].entry_count; j++) {
			struct entry entry = group_entry(&channel->groups[i], j);

			if (channel_counts(channel, &entry))
				total_add(&totals[entry.key], &entry);
		}
	}
	for (uint64_t i = 0; i < channel->key_count; i++)
		total_add_details(&totals[i], &channel->keys[i], &sets);
	free(sets.items);
	return totals;
}

struct tally_distribution *channel_distribution(const struct channel *channel,
						const struct tally_series *series)
{
	struct tally_distribution *distribution = NULL;

	must_have(!tally_distribution_create(&distribution));
	for (uint64_t i = 0; i < channel->group_count; i++)
		must_have(!tally_distribution_add(distribution, series, channel->groups[i].values));
	return distribution;
}

struct entry group_value_entry(const struct group *group, uint64_t index)
{
	struct entry entry = { 0 };

	tally_map_values_set_get_entry_at_index(group->values, index, &entry.key, &entry.cpu,
						&entry.value, &entry.overflow);
	return entry;
}

struct entry group_entry(const struct group *group, uint64_t index)
{
	return group->entries ? group->entries[index] : group_value_entry(group, index);
}

bool group_real_value(const struct group *group, const struct key *key, long double *value)
{
	const struct tally_map_values_set *set = group->values;
	double remainder = 0;

	if (!group->has_details)
		return false;
	tally_map_values_set_get_remainder(set, key->id, &remainder);
	return (remainder || kind_is_statistic(key->metric_kind)) &&
	       !tally_map_key_get_real_value(key->source, &set, 1, value);
}

bool channel_counts(const struct channel *channel, const struct entry *entry)
{
	return entry->key < channel->key_count &&
	       channel->keys[entry->key].quality != TALLY_MAP_KEY_QUALITY_NOT_COUNTED;
}

bool channel_has_entries(const struct channel *channel)
{
	for (size_t i = 0; i < channel->group_count; i++)
		if (channel->groups[i].entry_count)
			return true;
	return false;
}

uint64_t channel_dropped(const struct channel *channel, enum tally_map_drop_reason reason)
{
	for (size_t i = 0; i < channel->drop_count; i++) {
		if (channel->drops[i].reason == reason)
			return channel->drops[i].count;
	}
	return 0;
}

const struct unit *key_unit(const struct key *key)
{
	return key_counts_samples(key) ? NULL : unit_find(key->unit);
}

bool is_same_metric(const struct tally_metric *a, const struct tally_metric *b)
{
	size_t count = tally_metric_get_label_count(a);
	bool is_same = tally_metric_get_kind(a) == tally_metric_get_kind(b) &&
		       count == tally_metric_get_label_count(b) &&
		       strcmp(tally_metric_get_name(a), tally_metric_get_name(b)) == 0;

	for (size_t i = 0; is_same && i < count; i++)
		is_same = strcmp(tally_metric_get_label_at_index(a, i),
				 tally_metric_get_label_at_index(b, i)) == 0;
	return is_same;
}

const struct expired *channel_find_expired(const struct channel *channel,
					   const struct tally_metric *like)
{
	for (size_t i = 0; i < channel->expired_count; i++)
		if (is_same_metric(channel->expired[i].metric, like))
			return &channel->expired[i];
	return NULL;
}

int key_compare(const struct key *a, const struct key *b)
{
	int order = strcmp(a->series, b->series);

	if (order)
		return order;
	if (a->kind != b->kind)
		return COMPARE(a->kind, b->kind);
	if (a->above != b->above)
		return COMPARE(a->above, b->above);
	if (a->lowest != b->lowest)
		return COMPARE(a->lowest, b->lowest);
	return strcmp(a->text, b->text);
}

void total_add(struct total *total, const struct entry *entry)
{
	if (__builtin_add_overflow(total->value, entry->value, &total->value))
		total->wraps += entry->value < 0 ? -1 : 1;
	total->has_marked_entry |= entry->overflow;
	total->overflow = total->has_marked_entry || total->wraps;
}

void detailed_sets_add(struct detailed_sets *sets, const struct group *group)
{
	if (group->has_details)
		must_append(sets, group->values);
}

/* Its entries are left out, since they have the whole channel's value, and all in one group. */
static struct total statistic_of(const struct key *key, const struct detailed_sets *sets)
{
	long double number;

	if (tally_map_key_get_real_value(key->source, sets->items, sets->count, &number))
		return (struct total){ .is_unset = true };

	int64_t rounded = (int64_t)fminl(fmaxl(roundl(number), INT64_MIN), INT64_MAX);

	return (struct total){ .value = rounded, .remainder = number - rounded };
}

void total_add_details(struct total *total, const struct key *key, const struct detailed_sets *sets)
{
	if (kind_is_statistic(key->metric_kind)) {
		*total = statistic_of(key, sets);
		return;
	}
	if (key_counts_samples(key))
		return;
	array_for_each (set, sets) {
		double remainder;

		if (!tally_map_values_set_get_remainder(*set, key->id, &remainder))
			total->remainder += remainder;
	}
}
