#include "libctl/control/map/inferred-metrics.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/index.h"
#include "rules/metric-message.h"

static int compare_metrics(const void *a, const void *b)
{
	return metric_compare(&((const struct tally_metric *)a)->metric,
			      &((const struct tally_metric *)b)->metric);
}

static int compare_by_series(const void *a, const void *b)
{
	return strcmp(((const struct tally_map_key *)a)->series_text,
		      ((const struct tally_map_key *)b)->series_text);
}

static const char *copy_string(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text));
}

static struct tally_metric *find_metric(struct tally_map_key_set *set, struct index *metrics,
					struct metric like)
{
	struct tally_metric *metric = index_find(metrics, &(struct tally_metric){ .metric = like });

	if (metric)
		return metric;

	const char **labels = arena_new(&set->arena, const char *, like.label_count);
	bool is_copied = labels;

	for (size_t i = 0; is_copied && i < like.label_count; i++)
		is_copied = (labels[i] = copy_string(&set->arena, like.labels[i]));
	like.name = copy_string(&set->arena, like.name);
	like.labels = labels;
	metric = &set->metrics[set->metric_count++];
	*metric = (struct tally_metric){ like, .has_unknown_bounds =
						       metric_has_part(&like, PART_BUCKET) };
	return is_copied && like.name && index_add(metrics, metric) ? metric : NULL;
}

static int add_series(struct tally_map_key_set *set, struct index *metrics,
		      struct tally_map_key *key)
{
	struct parsed_key parsed;

	if (key_message_parse(&parsed, key->message, &set->arena))
		return -ENOMEM;
	key->series = &set->series[set->series_count++];
	key->series->owner = find_metric(set, metrics, parsed.metric);
	key->series->values = arena_copy(&set->arena, parsed.values,
					 label_values_size(&parsed.metric, parsed.values));
	return key->series->owner && key->series->values ? 0 : -ENOMEM;
}

int infer_series(struct tally_map_key_set *set)
{
	struct index metrics = { .compare = compare_metrics };
	struct index histograms = { .compare = compare_by_series }; /* a key of each series */

	set->metrics = arena_new(&set->arena, struct tally_metric, set->count);
	set->series = arena_new(&set->arena, struct tally_series, set->count);

	int err = set->metrics && set->series ? 0 : -ENOMEM;

	for (struct tally_map_key *key = set->keys; !err && key < set->keys + set->count; key++) {
		bool is_part = key->message->kind != RPC__KEY_KIND__KEY_KIND_COUNTER;
		const struct tally_map_key *sibling = is_part ? index_find(&histograms, key) : NULL;

		if (sibling)
			key->series = sibling->series;
		else if (add_series(set, &metrics, key) ||
			 (is_part && !index_add(&histograms, key)))
			err = -ENOMEM;
	}
	index_clear(&metrics);
	index_clear(&histograms);
	return err;
}

static int compare_bounds(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static bool is_default_bucket(const Rpc__Key *bucket)
{
	size_t count;
	const int64_t *bounds = metric_bounds(&(struct metric){ 0 }, &count);
	size_t number = 0;

	while (number < count && bounds[number] < bucket->highest)
		number++;
	return bucket->highest == (number < count ? bounds[number] : INT64_MAX) &&
	       bucket->lowest == (number ? bounds[number - 1] + 1 : INT64_MIN);
}

int infer_bounds(struct tally_metric *metric, struct arena *arena)
{
	bool is_default = true;
	size_t count = 0;

	for (size_t i = 0; i < metric->series_count; i++)
		count += metric->series[i]->key_count;

	int64_t *edges = arena_new(arena, int64_t, 2 * count);

	if (!edges)
		return -ENOMEM;
	count = 0;
	for (size_t i = 0; i < metric->series_count; i++) {
		for (size_t j = 0; j < metric->series[i]->key_count; j++) {
			const Rpc__Key *key = metric->series[i]->keys[j]->message;

			if (key->kind != RPC__KEY_KIND__KEY_KIND_HISTOGRAM_BUCKET)
				continue;
			is_default &= is_default_bucket(key);
			if (key->lowest != INT64_MIN)
				edges[count++] = key->lowest - 1;
			edges[count++] = key->highest;
		}
	}
	qsort(edges, count, sizeof(*edges), compare_bounds);
	metric->metric.bounds = edges;
	metric->metric.bound_count = 0;
	for (size_t i = 0; !is_default && i < count; i++)
		if (!i || edges[i] != edges[metric->metric.bound_count - 1])
			edges[metric->metric.bound_count++] = edges[i];
	return 0;
}
