#include "ctl/metrics/session.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/metrics/families.h"

static const struct family started_family = { "tallyd_session_started", "gauge",
					      "Whether the session is counting." };
static const struct family keys_family = { "tallyd_channel_keys", "gauge",
					   "How many keys the channel has." };
static const struct family max_keys_family = { "tallyd_channel_max_keys", "gauge",
					       "How many keys it takes before it drops new ones." };
static const struct family drops_family = { "tallyd_drops_total", "counter",
					    "What the channel did not count, by reason." };
static const struct family overflow_family = { "tallyd_key_overflow", "gauge",
					       "1 for a key whose total has wrapped." };
static const struct family quality_family = { "tallyd_key_quality", "gauge",
					      "1 for a key that is partial or not counted." };
static const struct family enabled_family = { "tallyd_key_enabled_seconds", "gauge",
					      "How long a PMU event should have counted." };
static const struct family running_family = { "tallyd_key_running_seconds", "gauge",
					      "How long it did count." };
static const struct family estimate_family = { "tallyd_key_estimate", "gauge",
					       "Its total, scaled up to the enabled time." };

/* Whether totals fall in normal use: when a process dies, or when 32 bits wrap. */
static bool lets_totals_fall(const struct tally_map_channel *channel)
{
	enum tally_map_channel_dead_group_policy policy;
	enum tally_map_value_type type;

	return (!tally_map_channel_user_get_dead_group_policy(channel, &policy) &&
		policy == TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_DROP) ||
	       (!tally_map_channel_get_value_type(channel, &type) &&
		type == TALLY_MAP_VALUE_TYPE_SIGNED_INT_32);
}

static struct total *totals_of(const struct channel *channel)
{
	struct total *totals = allocate(channel->key_count, sizeof(*totals));

	for (uint64_t i = 0; i < channel->group_count; i++) {
		for (uint64_t j = 0; j < channel->groups[i].entry_count; j++) {
			struct entry entry = group_entry(&channel->groups[i], j);

			if (channel_counts(channel, &entry))
				total_add(&totals[entry.key], &entry);
		}
	}
	return totals;
}

static void add_marks(const struct exported_channel *out, const struct key *key,
		      const struct total *total)
{
	enum tally_map_key_quality quality = key->quality;

	if (!total->overflow && quality == TALLY_MAP_KEY_QUALITY_EXACT)
		return;

	AUTO_FREE char *labels = labels_with(out->labels, "key", key->text);

	if (total->overflow)
		exposition_add(out->exposition, &overflow_family, labels, 1);
	if (quality != TALLY_MAP_KEY_QUALITY_EXACT) {
		labels_add(&labels, "quality", word_text(key_quality_words, quality));
		exposition_add(out->exposition, &quality_family, labels, 1);
	}
}

/* An estimate can shrink, so the key's own counter is always the raw count. */
static void add_times(const struct exported_channel *out, const struct key *key)
{
	if (!key->time_enabled)
		return;

	AUTO_FREE char *labels = labels_with(out->labels, "key", key->text);

	exposition_add_seconds(out->exposition, &enabled_family, labels, key->time_enabled);
	exposition_add_seconds(out->exposition, &running_family, labels, key->time_running);
	if (key->has_estimate)
		exposition_add(out->exposition, &estimate_family, labels, (int64_t)key->estimate);
}

static void add_drop(const struct exported_channel *out, struct drop drop)
{
	AUTO_FREE char *labels =
		labels_with(out->labels, "reason", tally_map_drop_reason_name(drop.reason));

	exposition_add(out->exposition, &drops_family, labels, (int64_t)drop.count);
}

/* Zeros stand in for the other reasons, or else increase() would miss the first drops. */
static void add_drops(const struct exported_channel *out)
{
	for (uint64_t i = 0; i < out->channel->drop_count; i++)
		add_drop(out, out->channel->drops[i]);
	for (int reason = 0; strcmp(tally_map_drop_reason_name(reason), "unknown") != 0; reason++)
		add_drop(out, (struct drop){ .reason = reason });
}

static void add_channel(const struct exported_channel *out)
{
	const struct channel *channel = out->channel;
	uint64_t key_count = 0;

	tally_map_key_set_get_count(channel->key_set, &key_count);
	exposition_add(out->exposition, &keys_family, out->labels, (int64_t)key_count);
	exposition_add(out->exposition, &max_keys_family, out->labels,
		       (int64_t)channel->max_key_count);
	add_drops(out);
	for (size_t i = 0; i < tally_map_key_set_get_metric_count(channel->key_set); i++)
		add_metric(out, tally_map_key_set_get_metric_at_index(channel->key_set, i));
	for (uint64_t i = 0; i < channel->key_count; i++) {
		add_marks(out, &channel->keys[i], &out->totals[i]);
		add_times(out, &channel->keys[i]);
	}
}

/* Two users can each have a session of one name. */
static char *session_labels(const struct tally_session_info *session)
{
	AUTO_FREE char *name = labels_with(NULL, "session", tally_session_info_get_name(session));

	return text_format("%s,owner_uid=\"%u\"", name, tally_session_info_get_owner_uid(session));
}

char *channel_labels(const struct tally_session_info *session,
		     const struct tally_map_channel *channel)
{
	char *labels = session_labels(session);
	enum tally_map_channel_type type = 0;
	const char *name = "";

	tally_map_channel_get_name(channel, &name);
	tally_map_channel_get_type(channel, &type);
	labels_add(&labels, "channel", name);
	labels_add(&labels, "channel_type", word_text(channel_type_words, type));
	return labels;
}

void metrics_add_session(struct exposition *exposition, const struct tally_session_info *session)
{
	AUTO_FREE char *labels = session_labels(session);

	exposition_add(exposition, &started_family, labels, tally_session_info_is_started(session));
}

void metrics_add_channels(struct exposition *exposition, const struct reading *reading)
{
	const struct tally_session_info *session = tally_snapshot_get_session(reading->snapshot);

	for (size_t i = 0; i < reading->channel_count; i++) {
		const struct channel *channel = &reading->channels[i];
		const struct tally_map_channel *about =
			tally_session_info_get_channel_at_index(session, i);
		AUTO_FREE char *labels = channel_labels(session, about);
		AUTO_FREE struct total *totals = totals_of(channel);

		add_channel(&(struct exported_channel){ exposition, channel, labels, totals,
							lets_totals_fall(about) });
	}
}
