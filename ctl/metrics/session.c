#include "ctl/metrics/session.h"

#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"
#include "ctl/client/vocabulary.h"
#include "ctl/metrics/histograms.h"
#include "ctl/metrics/naming.h"

/* Stands for the name of every key that has no fields. */
#define GENERIC_NAME "key"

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

static struct figure *figures_of(const struct channel *channel, bool all_can_fall)
{
	struct figure *figures = allocate(channel->key_count, sizeof(*figures));

	for (uint64_t i = 0; i < channel->group_count; i++) {
		for (uint64_t j = 0; j < channel->groups[i].entry_count; j++) {
			struct entry entry = group_entry(&channel->groups[i], j);

			if (channel_counts(channel, &entry))
				total_add(&figures[entry.key].total, &entry);
		}
	}
	for (uint64_t i = 0; i < channel->key_count; i++) {
		figures[i].key = &channel->keys[i];
		figures[i].can_fall =
			all_can_fall || channel->keys[i].can_fall || figures[i].total.overflow;
	}
	return figures;
}

static void add_total(const struct source *source, const struct figure *figure, const char *name,
		      const char *labels)
{
	AUTO_FREE char *metric = figure->can_fall ? gauge_name(name) : counter_name(name);
	const struct family gauge = { metric, "gauge", GAUGE_HELP };
	const struct family counter = { metric, "counter", "The total of a Tally key." };

	exposition_add(source->exposition, figure->can_fall ? &gauge : &counter, labels,
		       figure->total.value);
}

static void add_counter(const struct source *source, const struct figure *figure)
{
	const struct key *key = figure->key;
	AUTO_FREE char *labels = NULL;
	struct naming naming;

	if (key->kind == TALLY_MAP_KEY_KIND_COUNTER && strcmp(key->name, key->text) != 0 &&
	    naming_init(&naming, key)) {
		labels = text_format("%s,%s", source->labels, naming.labels);
		add_total(source, figure, key->name, labels);
		naming_destroy(&naming);
	} else {
		labels = labels_with(source->labels, "key", key->text);
		add_total(source, figure, GENERIC_NAME, labels);
	}
}

static void add_marks(const struct source *source, const struct figure *figure)
{
	enum tally_map_key_quality quality = figure->key->quality;

	if (!figure->total.overflow && quality == TALLY_MAP_KEY_QUALITY_EXACT)
		return;

	AUTO_FREE char *labels = labels_with(source->labels, "key", figure->key->text);

	if (figure->total.overflow)
		exposition_add(source->exposition, &overflow_family, labels, 1);
	if (quality != TALLY_MAP_KEY_QUALITY_EXACT) {
		labels_add(&labels, "quality", word_text(key_quality_words, quality));
		exposition_add(source->exposition, &quality_family, labels, 1);
	}
}

/* An estimate can shrink, so the key's own counter is always the raw count. */
static void add_times(const struct source *source, const struct key *key)
{
	if (!key->time_enabled)
		return;

	AUTO_FREE char *labels = labels_with(source->labels, "key", key->text);

	exposition_add_seconds(source->exposition, &enabled_family, labels, key->time_enabled);
	exposition_add_seconds(source->exposition, &running_family, labels, key->time_running);
	if (key->has_estimate)
		exposition_add(source->exposition, &estimate_family, labels,
			       (int64_t)key->estimate);
}

static void add_drop(const struct source *source, struct drop drop)
{
	AUTO_FREE char *labels =
		labels_with(source->labels, "reason", tally_map_drop_reason_name(drop.reason));

	exposition_add(source->exposition, &drops_family, labels, (int64_t)drop.count);
}

/* Zeros stand in for the other reasons, or else increase() would miss the first drops. */
static void add_drops(const struct source *source)
{
	for (uint64_t i = 0; i < source->channel->drop_count; i++)
		add_drop(source, source->channel->drops[i]);
	for (int reason = 0; strcmp(tally_map_drop_reason_name(reason), "unknown") != 0; reason++)
		add_drop(source, (struct drop){ .reason = reason });
}

static void add_channel(const struct source *source)
{
	const struct channel *channel = source->channel;
	AUTO_FREE bool *added = allocate(channel->key_count, sizeof(*added));
	uint64_t key_count = 0;

	tally_map_key_set_get_count(channel->key_set, &key_count);
	exposition_add(source->exposition, &keys_family, source->labels, (int64_t)key_count);
	exposition_add(source->exposition, &max_keys_family, source->labels,
		       (int64_t)channel->max_key_count);
	add_drops(source);
	add_histograms(source, added);
	for (uint64_t i = 0; i < channel->key_count; i++) {
		if (!added[i] && channel->keys[i].quality != TALLY_MAP_KEY_QUALITY_NOT_COUNTED)
			add_counter(source, &source->figures[i]);
		add_marks(source, &source->figures[i]);
		add_times(source, &channel->keys[i]);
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

void metrics_add_channels(struct exposition *exposition, const struct reading *reading,
			  const struct tally_trigger_set *triggers)
{
	const struct tally_session_info *session = tally_snapshot_get_session(reading->snapshot);

	for (size_t i = 0; i < reading->channel_count; i++) {
		const struct channel *channel = &reading->channels[i];
		const struct tally_map_channel *about =
			tally_session_info_get_channel_at_index(session, i);
		AUTO_FREE char *labels = channel_labels(session, about);
		AUTO_FREE struct figure *figures = figures_of(channel, lets_totals_fall(about));

		add_channel(&(struct source){ exposition, triggers, session, channel, labels,
					      figures });
	}
}
