#include "ctl/client/change.h"

#include "ctl/cli/memory.h"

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

/* Past the last one, an entry that sorts after all others. */
static struct entry entry_at(const struct group *group, uint64_t index)
{
	if (group && index < group->entry_count)
		return group_entry(group, index);
	return (struct entry){ .key = UINT64_MAX };
}

/* @before may be NULL. */
static void subtract_group(const struct group *before, const struct group *after, struct group *out)
{
	uint64_t most = after->entry_count + (before ? before->entry_count : 0);

	out->entries = allocate(most, sizeof(*out->entries));
	out->entry_count = 0;
	for (uint64_t i = 0, j = 0; i + j < most;) {
		struct entry old = entry_at(before, i);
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

static void take_out(struct shared_delta *keys, uint64_t key_count, const struct group *group)
{
	for (uint64_t i = 0; i < group->entry_count; i++) {
		struct entry entry = group_entry(group, i);

		if (entry.key >= key_count)
			continue;
		keys[entry.key].gain -= (uint64_t)entry.value;
		keys[entry.key].from_narrow_group |= is_narrow(group);
	}
}

static void subtract_shared(const struct channel *before, const struct channel *after,
			    const struct group *shared, struct group *out)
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
		    (after->sums_dead_groups && !find_group(after, group)))
			take_out(keys, after->key_count, group);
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

static struct channel subtract_channel(const struct channel *before, const struct channel *after)
{
	struct channel out = *after;

	if (before && before->id != after->id)
		before = NULL;
	out.was_cleared = before && before->clear_count != after->clear_count;
	if (out.was_cleared)
		before = NULL;
	out.groups = allocate(after->group_count, sizeof(*out.groups));
	for (uint64_t i = 0; i < after->group_count; i++) {
		const struct group *group = &after->groups[i];

		out.groups[i] = *group;
		if (before && group->type == TALLY_MAP_GROUP_TYPE_SHARED)
			subtract_shared(before, after, group, &out.groups[i]);
		else
			subtract_group(find_group(before, group), group, &out.groups[i]);
	}
	subtract_drops(before, after, &out);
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

		for (uint64_t j = 0; j < channel->group_count; j++)
			free(channel->groups[j].entries);
		free(channel->groups);
		free(channel->drops);
	}
	free(change->channels);
	free(change);
}
