#include "ctl/show/room.h"

#include <inttypes.h>
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"
#include "ctl/show/sheet.h"

/* A channel this full is short of room once a series has left, even if none has overflowed. */
#define NEARLY_FULL 0.9

/* The largest metric is not the cause if it has less of the channel's series than this. */
#define LARGE_SHARE 0.1

struct usage {
	const struct tally_metric *metric;
	size_t series_count; /* without its overflow series */
	bool has_overflowed;
};

static struct usage usage_of(const struct tally_metric *metric)
{
	struct usage usage = { metric, .series_count = tally_metric_get_series_count(metric) };

	for (size_t i = 0; i < usage.series_count && !usage.has_overflowed; i++)
		usage.has_overflowed =
			tally_series_is_overflow(tally_metric_get_series_at_index(metric, i));
	usage.series_count -= usage.has_overflowed;
	return usage;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static size_t count_values(const struct tally_metric *metric, size_t label)
{
	ARRAY(const char *) values = { 0 };
	const struct tally_series *series;
	size_t count = 0;

	for (size_t i = 0; (series = tally_metric_get_series_at_index(metric, i)); i++)
		if (!tally_series_is_overflow(series))
			must_append(&values, tally_series_get_label_value_at_index(series, label));
	/* A lone label has a value for each series. */
	if (tally_metric_get_label_count(metric) > 1)
		array_sort(&values, compare_texts);
	for (size_t i = 0; i < values.count; i++)
		count += !i || strcmp(values.items[i - 1], values.items[i]) != 0;
	free(values.items);
	return count;
}

static void add_shortage(struct notices *notices, struct usage usage, const char *option,
			 uint64_t limit)
{
	size_t noisiest = 0;
	size_t most = 0;

	for (size_t i = 0; i < tally_metric_get_label_count(usage.metric); i++) {
		size_t count = count_values(usage.metric, i);

		noisiest = count > most ? i : noisiest;
		most = count > most ? count : most;
	}

	char *text = text_format(
		"Short of room: label %s of %s has %zu value%s, in %zu series (--%s=%" PRIu64 ")",
		tally_metric_get_label_at_index(usage.metric, noisiest),
		tally_metric_get_name(usage.metric), most, plural(most, "s"), usage.series_count,
		option, limit);

	must_append(notices, (struct notice){ text, .is_warning = true });
}

static void add_shortages(struct notices *notices, const struct channel *channel)
{
	struct usage largest = { 0 };
	bool has_overflowed = false;
	size_t used = 0;

	for (size_t i = 0; i < tally_map_key_set_get_metric_count(channel->key_set); i++) {
		struct usage usage =
			usage_of(tally_map_key_set_get_metric_at_index(channel->key_set, i));
		uint64_t limit = tally_metric_get_max_series(usage.metric);

		used += usage.series_count;
		if (!tally_metric_get_label_count(usage.metric))
			continue;
		if (limit && usage.series_count >= limit && usage.has_overflowed) {
			add_shortage(notices, usage, "max-series", limit);
			continue;
		}
		has_overflowed |= usage.has_overflowed;
		largest = usage.series_count > largest.series_count ? usage : largest;
	}
	bool is_nearly_full = (double)used >= NEARLY_FULL * (double)channel->max_key_count;
	bool is_short =
		(has_overflowed && channel_dropped(channel, TALLY_MAP_DROP_REASON_MAP_FULL)) ||
		(is_nearly_full && channel->expired_count);

	if (is_short && largest.metric &&
	    (double)largest.series_count >= LARGE_SHARE * (double)used)
		add_shortage(notices, largest, "max-key-count", channel->max_key_count);
}

static char *describe_expired(const struct expired *expired)
{
	const struct unit *unit = unit_find(tally_metric_get_unit(expired->metric));
	AUTO_FREE char *value = unit ? quantity_text(total_real(&expired->total), unit)
				     : total_text(&expired->total);
	const char *mark = expired->total.overflow ? " (overflow)" : "";
	AUTO_FREE char *head =
		text_format("Expired from %s: %" PRIu64 " series",
			    tally_metric_get_name(expired->metric), expired->series_count);

	if (tally_metric_get_kind(expired->metric) == TALLY_METRIC_KIND_HISTOGRAM)
		return text_format("%s, count %" PRId64 ", sum %s%s", head, expired->sample_count,
				   value, mark);
	return expired->total.is_unset ? TAKE(head)
				       : text_format("%s, total %s%s", head, value, mark);
}

void notices_add_room(struct notices *notices, const struct channel *channel,
		      const struct selection *selection)
{
	add_shortages(notices, channel);
	for (size_t i = 0; i < channel->expired_count; i++) {
		const char *name = tally_metric_get_name(channel->expired[i].metric);

		if (selects_key(selection, &(struct key){ .name = name }, name))
			must_append(notices, (struct notice){ .text = describe_expired(
								      &channel->expired[i]) });
	}
}

void notices_clear(struct notices *notices)
{
	array_for_each (notice, notices)
		free(notice->text);
	free(notices->items);
	*notices = (struct notices){ 0 };
}
