#include "ctl/metrics/families.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "ctl/cli/memory.h"

/* Stands for the name of every counter and gauge that has no labels. */
#define GENERIC_NAME "key"

/* Moves a field out of the way of a label that means something else. */
#define FIELD_PREFIX "field_"

static const struct family omitted_family = {
	"tallyd_omitted_bounds", "gauge",
	"Bounds left out because they cut through a bucket that was filled under other bounds."
};

/* ---- Names */

/* The ending of a family's name decides its type. */
static char *family_name(const char *name, const char *ending)
{
	AUTO_FREE char *stem = text_format("tally_%s", name);

	for (char *byte = stem; *byte; byte++) {
		if (*byte >= 'A' && *byte <= 'Z')
			*byte += 'a' - 'A';
		else if ((*byte < 'a' || *byte > 'z') && (*byte < '0' || *byte > '9'))
			*byte = '_';
	}
	return text_format("%s%s", stem, ends_with(stem, ending) ? "" : ending);
}

static char *histogram_name(const char *name)
{
	static const char *const endings[] = {
		"_bucket", "_buckets", "_count", "_sum", "_total", "_value",
	};
	AUTO_FREE char *stem = family_name(name, "");

	for (size_t i = 0; i < ARRAY_LENGTH(endings); i++)
		if (ends_with(stem, endings[i]))
			return text_format("%s_samples", stem);
	return TAKE(stem);
}

static bool is_reserved_label(const char *name)
{
	static const char *const reserved[] = {
		"by",  "channel", "channel_type", "instance", "job",
		"key", "le",      "owner_uid",    "quantile", "session",
	};

	for (size_t i = 0; i < ARRAY_LENGTH(reserved); i++)
		if (strcmp(name, reserved[i]) == 0)
			return true;
	return starts_with(name, "__") || starts_with(name, FIELD_PREFIX);
}

/*
 * Prometheus ignores the order of labels and those that are empty, so without `by` it would take
 * k{a="1",b=""}, k{b="",a="1"} and k{a="1"} for one series.
 */
static char *metric_labels(const struct exported_channel *out, const struct tally_metric *metric)
{
	char *labels = labels_with(out->labels, "key", tally_metric_get_name(metric));
	AUTO_FREE char *by = NULL;

	for (size_t i = 0; i < tally_metric_get_label_count(metric); i++)
		text_join(&by, ",", tally_metric_get_label_at_index(metric, i));
	if (by)
		labels_add(&labels, "by", by);
	return labels;
}

static char *series_labels(const char *common, const struct tally_series *series)
{
	const struct tally_metric *metric = tally_series_get_metric(series);
	char *labels = must(strdup(common));

	for (size_t i = 0; i < tally_metric_get_label_count(metric); i++) {
		const char *field = tally_metric_get_label_at_index(metric, i);
		AUTO_FREE char *name =
			text_format("%s%s", is_reserved_label(field) ? FIELD_PREFIX : "", field);

		labels_add(&labels, name, tally_series_get_label_value_at_index(series, i));
	}
	return labels;
}

/* ---- Values */

/* NULL past the last. */
static const struct key *key_at(const struct exported_channel *out,
				const struct tally_series *series, size_t position)
{
	uint64_t index;

	if (tally_map_key_get_position(tally_series_get_key_at_index(series, position), &index))
		return NULL;
	return &out->channel->keys[index];
}

/* Likewise; a series' buckets come first. */
static const struct key *bucket_at(const struct exported_channel *out,
				   const struct tally_series *series, size_t position)
{
	const struct key *key = key_at(out, series, position);

	return key && key->kind == TALLY_MAP_KEY_KIND_HISTOGRAM_BUCKET ? key : NULL;
}

static const struct total *total_of(const struct exported_channel *out, const struct key *key)
{
	return &out->totals[key - out->channel->keys];
}

static bool can_fall(const struct exported_channel *out, const struct key *key)
{
	return out->lets_totals_fall || key->can_fall || total_of(out, key)->overflow;
}

static struct family value_family(const char *name, bool is_gauge, const char *help)
{
	if (is_gauge)
		return (struct family){ name, "gauge",
					help ?: "The total of a Tally key that can fall." };
	return (struct family){ name, "counter", help ?: "The total of a Tally key." };
}

static void add_value(const struct exported_channel *out, const struct key *key, const char *name,
		      const char *help, const char *labels)
{
	AUTO_FREE char *full_name = family_name(name, can_fall(out, key) ? "_value" : "_total");
	struct family family = value_family(full_name, can_fall(out, key), help);

	if (key->quality != TALLY_MAP_KEY_QUALITY_NOT_COUNTED)
		exposition_add(out->exposition, &family, labels, total_of(out, key)->value);
}

static void add_keys(const struct exported_channel *out, const struct tally_series *series,
		     const char *common_labels)
{
	const struct tally_metric *metric = tally_series_get_metric(series);
	const struct key *key;

	for (size_t i = 0; (key = key_at(out, series, i)); i++) {
		bool has_family = key->kind == TALLY_MAP_KEY_KIND_COUNTER &&
				  tally_metric_get_label_count(metric);
		AUTO_FREE char *labels = has_family ? series_labels(common_labels, series)
						    : labels_with(out->labels, "key", key->text);

		if (has_family)
			add_value(out, key, tally_metric_get_name(metric),
				  tally_metric_get_description(metric), labels);
		else
			add_value(out, key, GENERIC_NAME, NULL, labels);
	}
}

/* ---- Histograms */

struct histogram {
	const struct exported_channel *out;
	const char *name;
	const char *help; /* may be NULL */
	int64_t *bounds;  /* that all its series share */
	size_t bound_count;
};

/* Nobody knows on which side of such a bound the bucket's samples lie. */
static void remove_bounds_inside(struct histogram *histogram, const struct key *bucket)
{
	size_t kept = 0;

	for (size_t i = 0; i < histogram->bound_count; i++)
		if (histogram->bounds[i] < bucket->lowest ||
		    histogram->bounds[i] >= bucket->highest)
			histogram->bounds[kept++] = histogram->bounds[i];
	histogram->bound_count = kept;
}

/* The text format has no type for a histogram that can fall, so its parts go one by one. */
static void add_part(const struct histogram *histogram, bool falls, const char *suffix,
		     const char *labels, const struct total *total)
{
	bool is_bucket = strcmp(suffix, "_bucket") == 0;
	AUTO_FREE char *value = text_format("%" PRId64, total->value);
	AUTO_FREE char *part =
		text_format("%s%s%s", histogram->name, suffix, is_bucket ? "s" : "_value");
	struct family family = { histogram->name, "histogram",
				 histogram->help ?: "The samples of a Tally histogram." };

	if (falls && is_bucket)
		family = (struct family){ part, "untyped",
					  histogram->help ?: "Cumulative buckets that can fall." };
	else if (falls)
		family = value_family(part, true, histogram->help);
	exposition_add_text(histogram->out->exposition, &family, falls ? "" : suffix, labels,
			    total->overflow ? "NaN" : value);
}

static void add_buckets(const struct histogram *histogram, const struct tally_series *series,
			const char *common_labels)
{
	const struct exported_channel *out = histogram->out;
	AUTO_FREE char *labels = series_labels(common_labels, series);
	struct total below = { 0 };
	const struct key *key;
	bool falls = false;
	size_t next = 0;

	/* Negative samples lower any Prometheus histogram's sum, so only the buckets decide. */
	for (size_t i = 0; (key = bucket_at(out, series, i)); i++)
		falls |= can_fall(out, key);
	for (size_t i = 0; i <= histogram->bound_count; i++) {
		bool is_last = i == histogram->bound_count;
		int64_t bound = is_last ? INT64_MAX : histogram->bounds[i];
		AUTO_FREE char *bucket_labels =
			is_last ? text_format("%s,le=\"+Inf\"", labels)
				: text_format("%s,le=\"%" PRId64 "\"", labels, bound);

		for (; (key = bucket_at(out, series, next)) && key->highest <= bound; next++)
			total_add(&below,
				  &(struct entry){ .value = total_of(out, key)->value,
						   .overflow = total_of(out, key)->overflow });
		add_part(histogram, falls, "_bucket", bucket_labels, &below);
	}
	/* It has no sum if a user took that key's spelling first. */
	key = key_at(out, series, next);
	if (key && key->kind == TALLY_MAP_KEY_KIND_HISTOGRAM_SUM)
		add_part(histogram, falls, "_sum", labels, total_of(out, key));
	add_part(histogram, falls, "_count", labels, &below);
}

static void add_histogram(const struct exported_channel *out, const struct tally_metric *metric,
			  const char *labels)
{
	size_t declared = tally_metric_get_bound_count(metric);
	AUTO_FREE char *name = histogram_name(tally_metric_get_name(metric));
	AUTO_FREE int64_t *bounds = allocate(declared, sizeof(*bounds));
	struct histogram histogram = { out, name, tally_metric_get_description(metric), bounds,
				       declared };
	const struct tally_series *series;
	const struct key *bucket;

	for (size_t i = 0; i < declared; i++)
		bounds[i] = tally_metric_get_bound_at_index(metric, i);
	for (size_t i = 0; (series = tally_metric_get_series_at_index(metric, i)); i++)
		for (size_t j = 0; (bucket = bucket_at(out, series, j)); j++)
			if (total_of(out, bucket)->value)
				remove_bounds_inside(&histogram, bucket);
	exposition_add(out->exposition, &omitted_family, labels,
		       (int64_t)(declared - histogram.bound_count));
	for (size_t i = 0; (series = tally_metric_get_series_at_index(metric, i)); i++) {
		if (bucket_at(out, series, 0))
			add_buckets(&histogram, series, labels);
		else
			add_keys(out, series, labels);
	}
}

void add_metric(const struct exported_channel *out, const struct tally_metric *metric)
{
	bool is_histogram = tally_metric_get_kind(metric) == TALLY_METRIC_KIND_HISTOGRAM;
	AUTO_FREE char *labels = is_histogram || tally_metric_get_label_count(metric)
					 ? metric_labels(out, metric)
					 : NULL;

	if (is_histogram)
		add_histogram(out, metric, labels);
	for (size_t i = 0; !is_histogram && i < tally_metric_get_series_count(metric); i++)
		add_keys(out, tally_metric_get_series_at_index(metric, i), labels);
}
