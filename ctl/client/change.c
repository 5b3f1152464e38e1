#include "ctl/client/change.h"

#include <sys/param.h>

#include "ctl/cli/memory.h"

#define NO_KEY UINT64_MAX

/* The shared group's entry for one key, while the dead are taken out of it. */
struct shared_delta {
	uint64_t gain;
	bool has_overflow;
	bool from_narrow_group;
};

static bool is_narrow(const struct group *group)
{
	return group->value_type == TALLY_MAP_VALUE_TYPE_SIGNED_INT_32;
}

static int64_t wrap(uint64_t difference, bool narrow)
{
	return narrow ? (int32_t)(uint32_t)difference : (int64_t)difference;
}

static const struct group *find_group(const struct channel *channel, const struct group *group)
{
	if (!channel)
		return NULL;
	return bsearch(group, channel->groups, channel->group_count, sizeof(*group), group_compare);
}

/* For each key of @before, its position in @after, or NO_KEY if it has left. The order is kept. */
static uint64_t *match_keys(const struct channel *before, const struct channel *after)
{
	uint64_t *positions = allocate(before->key_count, sizeof(*positions));

	for (uint64_t i = 0; i < before->key_count; i++) {
		const struct key *key = channel_find_key(after, before->keys[i].id);

		positions[i] = key ? (uint64_t)(key - after->keys) : NO_KEY;
	}
	return positions;
}

/* Past the last one, an entry that sorts after all others. */
static struct entry entry_at(const struct group *group, uint64_t index)
{
	if (group && index < group->entry_count)
		return group_entry(group, index);
	return (struct entry){ .key = NO_KEY };
}

static void note_earlier(struct group *out, const struct group *group)
{
	must_have(repeated_append(out->earlier, out->earlier_count, group));
}

/* @before may be NULL. */
static void subtract_group(const struct group *before, const uint64_t *positions,
			   const struct group *after, struct group *out)
{
	uint64_t most = after->entry_count + (before ? before->entry_count : 0);

	if (before)
		note_earlier(out, before);
	out->entries = allocate(most, sizeof(*out->entries));
	out->entry_count = 0;
	for (uint64_t i = 0, j = 0; i + j < most;) {
		struct entry old = entry_at(before, i);

		if (before && old.key != NO_KEY) {
			old.key = positions[old.key];
			if (old.key == NO_KEY) {
				i++;
				continue;
			}
		}

		struct entry new = entry_at(after, j);
		int order =
			old.key != new.key ? COMPARE(old.key, new.key) : COMPARE(old.cpu, new.cpu);
		struct entry entry = order < 0 ? old : new;
		uint64_t difference = (order >= 0 ? (uint64_t) new.value : 0) -
				      (order <= 0 ? (uint64_t)old.value : 0);

		i += order <= 0;
		j += order >= 0;
		entry.value = wrap(difference, is_narrow(after));
		entry.overflow = false;
		if (entry.value)
			out->entries[out->entry_count++] = entry;
	}
}

static void take_out(struct shared_delta *keys, const uint64_t *positions,
		     const struct group *group)
{
	for (uint64_t i = 0; i < group->entry_count; i++) {
		struct entry entry = group_entry(group, i);

		entry.key = positions[entry.key];
		if (entry.key == NO_KEY)
			continue;
		keys[entry.key].gain -= (uint64_t)entry.value;
		keys[entry.key].from_narrow_group |= is_narrow(group);
	}
}

static void subtract_shared(const struct channel *before, const struct channel *after,
			    const uint64_t *positions, const struct group *shared,
			    struct group *out)
{
	AUTO_FREE struct shared_delta *keys = allocate(after->key_count, sizeof(*keys));

	for (uint64_t i = 0; i < shared->entry_count; i++) {
		struct entry entry = group_entry(shared, i);

		if (entry.key < after->key_count)
			keys[entry.key] =
				(struct shared_delta){ entry.value, entry.overflow, false };
	}
	for (uint64_t i = 0; i < before->group_count; i++) {
		const struct group *group = &before->groups[i];

		if (group->type == TALLY_MAP_GROUP_TYPE_SHARED ||
		    (after->sums_dead_groups && !find_group(after, group))) {
			take_out(keys, positions, group);
			note_earlier(out, group);
		}
	}
	out->entries = allocate(after->key_count, sizeof(*out->entries));
	out->entry_count = 0;
	for (uint64_t i = 0; i < after->key_count; i++) {
		/* A 32-bit process may have wrapped just before it died. */
		bool narrow =
			is_narrow(shared) || (keys[i].from_narrow_group && keys[i].has_overflow);
		struct entry entry = { .key = i, .value = wrap(keys[i].gain, narrow) };

		if (entry.value)
			out->entries[out->entry_count++] = entry;
	}
}

static void subtract_drops(const struct channel *before, const struct channel *after,
			   struct channel *out)
{
	out->drops = allocate(after->drop_count, sizeof(*out->drops));
	out->drop_count = 0;
	for (uint64_t i = 0; i < after->drop_count; i++) {
		struct drop drop = after->drops[i];
		uint64_t earlier = before ? channel_dropped(before, drop.reason) : 0;

		if (drop.count > earlier)
			out->drops[out->drop_count++] =
				(struct drop){ drop.reason, drop.count - earlier };
	}
}

static void subtract_total(struct total *total, const struct total *earlier)
{
	total->value = wrap((uint64_t)total->value - (uint64_t)earlier->value, false);
	total->remainder -= earlier->remainder;
}

struct expired expired_since(const struct channel *before, const struct total *totals,
			     const struct channel *after, const struct expired *now)
{
	const struct expired *was = channel_find_expired(before, now->metric);
	struct expired gain = *now;

	if (was) {
		gain.series_count -= MIN(was->series_count, gain.series_count);
		gain.sample_count =
			wrap((uint64_t)gain.sample_count - (uint64_t)was->sample_count, false);
		subtract_total(&gain.total, &was->total);
	}
	for (uint64_t i = 0; gain.series_count && i < before->key_count; i++) {
		const struct key *key = &before->keys[i];

		if (channel_find_key(after, key->id) ||
		    !is_same_metric(tally_series_get_metric(key->owner), now->metric))
			continue;
		if (key->kind == TALLY_MAP_KEY_KIND_HISTOGRAM_COUNT)
			gain.sample_count = wrap(
				(uint64_t)gain.sample_count - (uint64_t)totals[i].value, false);
		else if (!key_counts_samples(key))
			subtract_total(&gain.total, &totals[i]);
	}
	gain.total.overflow = false;
	gain.total.is_unset = kind_is_level(tally_metric_get_kind(now->metric));
	/* What a dropped process had in those series never reached the expired total. */
	if (gain.sample_count < 0 ||
	    (tally_metric_get_kind(now->metric) == TALLY_METRIC_KIND_COUNTER &&
	     total_real(&gain.total) < 0))
		return (struct expired){ now->metric, .series_count = gain.series_count };
	return gain;
}

static void subtract_expired(const struct channel *before, const struct channel *after,
			     struct channel *out)
{
	AUTO_FREE struct total *totals =
		before && after->expired_count ? channel_totals(before) : NULL;

	out->expired = allocate(after->expired_count, sizeof(*out->expired));
	out->expired_count = 0;
	for (size_t i = 0; i < after->expired_count; i++) {
		struct expired gain = expired_since(before ?: &(struct channel){ 0 }, totals, after,
						    &after->expired[i]);

		if (!expired_is_empty(&gain))
			out->expired[out->expired_count++] = gain;
	}
}

static struct channel subtract_channel(const struct channel *before, const struct channel *after)
{
	struct channel out = *after;

	if (before && before->id != after->id)
		before = NULL;
	out.was_cleared = before && before->clear_count != after->clear_count;
	if (out.was_cleared)
		before = NULL;

	AUTO_FREE uint64_t *positions = before ? match_keys(before, after) : NULL;

	out.groups = allocate(after->group_count, sizeof(*out.groups));
	for (uint64_t i = 0; i < after->group_count; i++) {
		const struct group *group = &after->groups[i];

		out.groups[i] = *group;
		if (before && group->type == TALLY_MAP_GROUP_TYPE_SHARED)
			subtract_shared(before, after, positions, group, &out.groups[i]);
		else
			subtract_group(find_group(before, group), positions, group, &out.groups[i]);
	}
	subtract_drops(before, after, &out);
	subtract_expired(before, after, &out);
	return out;
}

static bool has_wrapped(const struct group *group)
{
	for (uint64_t i = 0; i < group->entry_count; i++)
		if (group_entry(group, i).overflow)
			return true;
	return false;
}

bool totals_show_changes(const struct reading *reading)
{
	for (size_t i = 0; i < reading->channel_count; i++) {
		const struct channel *channel = &reading->channels[i];

		if (channel->drops_dead_groups)
			return false;
		for (uint64_t j = 0; j < channel->group_count; j++)
			if (has_wrapped(&channel->groups[j]))
				return false;
	}
	return true;
}

bool is_same_session(const struct reading *a, const struct reading *b)
{
	const struct tally_session_info *one = tally_snapshot_get_session(a->snapshot);
	const struct tally_session_info *other = tally_snapshot_get_session(b->snapshot);

	return tally_session_info_get_id(one) == tally_session_info_get_id(other) &&
	       tally_session_info_get_creation_time(one) ==
		       tally_session_info_get_creation_time(other);
}

struct change *change_between(const struct reading *before, const struct reading *after,
			      double expected_seconds)
{
	struct change *change = allocate(1, sizeof(*change));
	uint64_t start = tally_snapshot_get_time(before->snapshot);
	uint64_t end = tally_snapshot_get_time(after->snapshot);
	bool continues = is_same_session(before, after);

	change->channel_count = after->channel_count;
	change->channels = allocate(after->channel_count, sizeof(*change->channels));
	for (size_t i = 0; i < after->channel_count; i++) {
		const struct channel *channel = &after->channels[i];

		change->channels[i] = subtract_channel(
			continues ? reading_find(before, channel->type, channel->name) : NULL,
			channel);
		change->channels[i].seconds =
			end > start ? (double)(end - start) / 1e9 : expected_seconds;
	}
	return change;
}

void change_free(struct change *change)
{
	for (size_t i = 0; i < change->channel_count; i++) {
		struct channel *channel = &change->channels[i];

		for (uint64_t j = 0; j < channel->group_count; j++) {
			free(channel->groups[j].entries);
			free(channel->groups[j].earlier);
		}
		free(channel->expired);
		free(channel->groups);
		free(channel->drops);
	}
	free(change->channels);
	free(change);
}
