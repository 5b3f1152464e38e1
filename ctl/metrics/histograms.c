#include "ctl/metrics/histograms.h"

#include <inttypes.h>
#include <string.h>

#include "ctl/cli/memory.h"
#include "ctl/metrics/bounds.h"

/* The keys for one value of each field. */
struct series {
	struct naming naming;
	const struct key **buckets; /* by upper bound */
	size_t bucket_count;
	const struct figure *sum; /* NULL if a plain key took its spelling first */
	bool can_fall;
};

static const struct family omitted_family = {
	"tallyd_omitted_bounds", "gauge",
	"Bounds left out because they cut through a bucket that was filled under other bounds."
};

static const struct figure *figure_of(const struct source *source, const struct key *key)
{
	return &source->figures[key - source->channel->keys];
}

static int compare_keys(const void *left, const void *right)
{
	const struct key *a = *(const struct key *const *)left;
	const struct key *b = *(const struct key *const *)right;
	int order = strcmp(a->series, b->series);

	if (order)
		return order;
	return a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(a->highest, b->highest);
}

/* 0 for two series of one histogram. */
static int compare_histograms(const struct series *a, const struct series *b)
{
	int order = strcmp(a->naming.name, b->naming.name);

	return order ? order
		     : strcmp(a->naming.by ? a->naming.by : "", b->naming.by ? b->naming.by : "");
}

static int compare_series(const void *left, const void *right)
{
	const struct series *a = left;
	const struct series *b = right;
	int order = compare_histograms(a, b);

	return order ? order : strcmp(a->naming.labels, b->naming.labels);
}

/* Negative samples lower any Prometheus histogram's sum, so only the buckets decide its type. */
static bool series_init(struct series *series, const struct source *source, const struct key **keys,
			size_t count)
{
	*series = (struct series){ .buckets = keys };
	for (size_t i = 0; i < count; i++) {
		const struct figure *figure = figure_of(source, keys[i]);

		if (keys[i]->kind == TALLY_MAP_KEY_KIND_HISTOGRAM_SUM) {
			series->sum = figure;
		} else if (keys[i]->kind == TALLY_MAP_KEY_KIND_HISTOGRAM_BUCKET) {
			series->bucket_count++;
			series->can_fall |= figure->can_fall;
		}
	}
	return series->bucket_count && naming_init(&series->naming, keys[count - 1]);
}

/* The text format has no type for a histogram that can fall, so its parts go one by one. */
static void add_part(const struct source *source, const struct series *series, const char *suffix,
		     const char *labels, const struct total *total)
{
	AUTO_FREE char *stem = histogram_name(series->naming.name);
	AUTO_FREE char *value = text_format("%" PRId64, total->value);
	bool is_bucket = strcmp(suffix, "_bucket") == 0;
	AUTO_FREE char *part = text_format("%s%s%s", stem, suffix, is_bucket ? "s" : "_value");
	struct family family = { stem, "histogram", "The samples of a Tally histogram." };

	if (series->can_fall && is_bucket)
		family = (struct family){ part, "untyped", "Cumulative buckets that can fall." };
	else if (series->can_fall)
		family = (struct family){ part, "gauge", GAUGE_HELP };
	exposition_add_text(source->exposition, &family, series->can_fall ? "" : suffix, labels,
			    total->overflow ? "NaN" : value);
}

static void add_series(const struct source *source, const struct series *series,
		       const struct bounds *bounds)
{
	AUTO_FREE char *labels = text_format("%s,%s", source->labels, series->naming.labels);
	struct total below = { 0 };
	size_t next = 0;

	for (size_t i = 0; i <= bounds->count; i++) {
		int64_t bound = i < bounds->count ? bounds->values[i] : INT64_MAX;
		AUTO_FREE char *bucket_labels =
			i < bounds->count ? text_format("%s,le=\"%" PRId64 "\"", labels, bound)
					  : text_format("%s,le=\"+Inf\"", labels);

		while (next < series->bucket_count && series->buckets[next]->highest <= bound) {
			const struct total *own =
				&figure_of(source, series->buckets[next++])->total;

			total_add(&below, &(struct entry){ .value = own->value,
							   .overflow = own->overflow });
		}
		add_part(source, series, "_bucket", bucket_labels, &below);
	}
	if (series->sum)
		add_part(source, series, "_sum", labels, &series->sum->total);
	add_part(source, series, "_count", labels, &below);
}

/* Gives how many it had to leave out. */
static size_t find_bounds(const struct source *source, const struct series *series, size_t count,
			  struct bounds *bounds)
{
	struct bounds_query query = { source->session, source->channel, &series->naming };
	size_t bucket_count = 0;

	for (size_t i = 0; i < count; i++)
		bucket_count += series[i].bucket_count;

	AUTO_FREE const struct key **buckets = allocate(bucket_count, sizeof(*buckets));
	const struct key **end = buckets;

	for (size_t i = 0; i < count; i++)
		end = mempcpy(end, series[i].buckets, series[i].bucket_count * sizeof(*end));
	if (!bounds_from_triggers(bounds, source->triggers, &query))
		bounds_from_buckets(bounds, buckets, bucket_count);

	size_t wanted = bounds->count;

	for (size_t i = 0; i < bucket_count; i++) {
		if (figure_of(source, buckets[i])->total.value)
			bounds_remove_inside(bounds, buckets[i]);
	}
	return wanted - bounds->count;
}

static void add_histogram(const struct source *source, const struct series *series, size_t count)
{
	AUTO_FREE char *labels = labels_with(source->labels, "key", series->naming.name);
	struct bounds bounds = { 0 };
	size_t omitted = find_bounds(source, series, count, &bounds);

	if (series->naming.by)
		labels_add(&labels, "by", series->naming.by);
	exposition_add(source->exposition, &omitted_family, labels, (int64_t)omitted);
	for (size_t i = 0; i < count; i++)
		add_series(source, &series[i], &bounds);
	bounds_destroy(&bounds);
}

static size_t gather_keys(const struct channel *channel, const struct key **keys)
{
	size_t count = 0;

	for (uint64_t i = 0; i < channel->key_count; i++) {
		if (channel->keys[i].kind != TALLY_MAP_KEY_KIND_COUNTER &&
		    channel->keys[i].quality != TALLY_MAP_KEY_QUALITY_NOT_COUNTED)
			keys[count++] = &channel->keys[i];
	}
	qsort(keys, count, sizeof(*keys), compare_keys);
	return count;
}

static size_t gather_series(const struct source *source, const struct key **keys,
			    struct series *series, bool *added)
{
	size_t key_count = gather_keys(source->channel, keys);
	size_t count = 0;

	for (size_t first = 0, end = 0; first < key_count; first = end) {
		while (end < key_count && strcmp(keys[end]->series, keys[first]->series) == 0)
			end++;
		if (!series_init(&series[count], source, keys + first, end - first))
			continue;
		count++;
		for (size_t i = first; i < end; i++)
			added[keys[i] - source->channel->keys] = true;
	}
	qsort(series, count, sizeof(*series), compare_series);
	return count;
}

void add_histograms(const struct source *source, bool *added)
{
	AUTO_FREE const struct key **keys = allocate(source->channel->key_count, sizeof(*keys));
	AUTO_FREE struct series *series = allocate(source->channel->key_count, sizeof(*series));
	size_t count = gather_series(source, keys, series, added);

	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && compare_histograms(&series[end], &series[first]) == 0)
			end++;
		add_histogram(source, series + first, end - first);
	}
	for (size_t i = 0; i < count; i++)
		naming_destroy(&series[i].naming);
}
