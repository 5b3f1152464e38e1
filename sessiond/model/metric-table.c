#include "sessiond/model/metric-table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/scoped.h"

/* More than a schema and its metric take, in memory or in the journal, apart from any text. */
#define SCHEMA_BYTES 256

/* The most that a bound takes in the journal. */
#define BOUND_BYTES 10

static int compare_metrics(const void *a, const void *b)
{
	return metric_compare(&((const struct channel_metric *)a)->metric,
			      &((const struct channel_metric *)b)->metric);
}

static int compare_series(const void *left, const void *right)
{
	const struct series *a = left;
	const struct series *b = right;
	size_t size = label_values_size(&a->owner->metric, a->values);

	return COMPARE(a->owner->index, b->owner->index)
		       ?: COMPARE(size, label_values_size(&b->owner->metric, b->values))
		       ?: memcmp(a->values, b->values, size);
}

static int compare_schemas(const void *a, const void *b)
{
	return COMPARE(((const struct schema *)a)->id, ((const struct schema *)b)->id);
}

void metric_table_init(struct metric_table *table, struct account *account)
{
	*table = (struct metric_table){ .metric_index.compare = compare_metrics,
					.series_index.compare = compare_series,
					.schema_index.compare = compare_schemas,
					.account = account };
}

void metric_table_destroy(struct metric_table *table)
{
	index_clear(&table->metric_index);
	index_clear(&table->series_index);
	index_clear(&table->schema_index);
	array_for_each (metric, &table->metrics) {
		free((*metric)->details);
		free(*metric);
	}
	array_for_each (series, &table->series)
		free(*series);
	array_for_each (schema, &table->schemas)
		free(*schema);
	free(table->metrics.items);
	free(table->series.items);
	free(table->schemas.items);
	quota_refund(&table->memory_receipt);
	quota_refund(&table->journal_receipt);
}

static size_t names_size(const struct metric *metric)
{
	size_t size = strlen(metric->name) + 1;

	for (size_t i = 0; i < metric->label_count; i++)
		size += sizeof(*metric->labels) + strlen(metric->labels[i]) + 1;
	return size;
}

/* Copies @text to *@end, and moves that past it. */
static const char *store(char **end, const char *text)
{
	char *copy = *end;

	*end = stpcpy(copy, text) + 1;
	return copy;
}

struct channel_metric *metric_table_get(struct metric_table *table, const struct metric *like)
{
	struct channel_metric *found =
		index_find(&table->metric_index, &(struct channel_metric){ .metric = *like });
	AUTO_FREE struct channel_metric *new =
		found ? NULL : malloc(sizeof(*new) + names_size(like));

	if (!new)
		return found;

	const char **labels = (const char **)(new + 1);
	char *end = (char *)(labels + like->label_count);

	*new = (struct channel_metric){ metric_named(store(&end, like->name)),
					.index = table->metrics.count };
	new->metric.kind = like->kind;
	new->metric.labels = labels;
	new->metric.label_count = like->label_count;
	for (size_t i = 0; i < like->label_count; i++)
		labels[i] = store(&end, like->labels[i]);
	if (!array_reserve(&table->metrics, 1) || !index_add(&table->metric_index, new))
		return NULL;
	return table->metrics.items[table->metrics.count++] = TAKE(new);
}

struct series *metric_table_get_series(struct metric_table *table, struct channel_metric *metric,
				       const char *values)
{
	struct series like = { metric, table->series.count, values };
	size_t size = label_values_size(&metric->metric, values);
	bool has_one_key = metric_has_part(&metric->metric, PART_VALUE);
	struct series *found = has_one_key ? NULL : index_find(&table->series_index, &like);
	AUTO_FREE struct series *new = found ? NULL : malloc(sizeof(*new) + size);

	if (!new)
		return found;
	*new = like;
	new->values = memcpy(new + 1, values, size);
	if (!array_reserve(&table->series, 1) ||
	    (!has_one_key && !index_add(&table->series_index, new)))
		return NULL;
	metric->series_count++;
	return table->series.items[table->series.count++] = TAKE(new);
}

static bool has_room(const struct metric_table *table, uint64_t bytes)
{
	return quota_fits(table->account, RESOURCE_PROGRAM_MEMORY, bytes) &&
	       quota_fits(table->account, RESOURCE_JOURNAL, bytes);
}

static void set_charge(struct metric_table *table, uint64_t bytes)
{
	table->declared_bytes = bytes;
	quota_refund(&table->memory_receipt);
	quota_refund(&table->journal_receipt);
	quota_force(&table->memory_receipt, table->account, RESOURCE_PROGRAM_MEMORY, bytes);
	quota_force(&table->journal_receipt, table->account, RESOURCE_JOURNAL, bytes);
}

static size_t details_size(const struct metric *metric)
{
	return metric->bound_count * BOUND_BYTES + strlen(metric->unit) +
	       strlen(metric->description);
}

static bool have_same_details(const struct metric *a, const struct metric *b)
{
	return a->kind == b->kind && strcmp(a->unit, b->unit) == 0 &&
	       strcmp(a->description, b->description) == 0 && a->bound_count == b->bound_count &&
	       (!a->bound_count ||
		memcmp(a->bounds, b->bounds, a->bound_count * sizeof(*a->bounds)) == 0);
}

int metric_table_set(struct metric_table *table, struct channel_metric *metric,
		     const struct metric *details)
{
	struct metric *own = &metric->metric;

	if (have_same_details(own, details))
		return 0;

	int64_t *bounds = malloc(details_size(details) + 2);

	if (!bounds)
		return -ENOMEM;

	char *end = (char *)(bounds + details->bound_count);

	set_charge(table, table->declared_bytes - details_size(own) + details_size(details));
	for (size_t i = 0; i < details->bound_count; i++)
		bounds[i] = details->bounds[i];
	own->kind = details->kind;
	own->bounds = bounds;
	own->bound_count = details->bound_count;
	own->unit = store(&end, details->unit);
	own->description = store(&end, details->description);
	free(metric->details);
	metric->details = bounds;
	metric->changed_in = ++table->version;
	return 0;
}

/* Leaves @metric the bounds that @other has too, in @common if they are not just the default. */
static void intersect_bounds(struct metric *metric, const struct metric *other, int64_t *common)
{
	size_t count;
	size_t other_count;
	const int64_t *bounds = metric_bounds(metric, &count);
	const int64_t *others = metric_bounds(other, &other_count);
	size_t kept = 0;

	if (bounds == others)
		return;
	for (size_t i = 0, j = 0; i < count && j < other_count;) {
		int order = COMPARE(bounds[i], others[j]);

		if (!order)
			common[kept++] = bounds[i];
		i += order <= 0;
		j += order >= 0;
	}
	/* One bucket for everything, since no bounds at all would mean the default ones. */
	if (!kept)
		common[kept++] = INT64_MAX;
	metric->bounds = common;
	metric->bound_count = kept;
}

int metric_table_declare(struct metric_table *table, struct channel_metric *metric,
			 const struct metric *declared)
{
	const struct metric *own = &metric->metric;
	uint64_t version = table->account->rules_version + 1;
	struct metric merged = *declared;
	int64_t common[LIMIT_BUCKETS];

	if (metric_kinds[own->kind].can_fall)
		merged.kind = own->kind;
	if (metric->declared_in == version) {
		merged.unit = *own->unit ? own->unit : merged.unit;
		merged.description = *own->description ? own->description : merged.description;
		intersect_bounds(&merged, own, common);
	}
	if (details_size(&merged) > details_size(own) &&
	    !has_room(table, details_size(&merged) - details_size(own)))
		return 0;
	if (metric_table_set(table, metric, &merged))
		return -ENOMEM;
	if (!metric->is_declared)
		metric->changed_in = ++table->version;
	metric->is_declared = true;
	metric->declared_in = version;
	return 0;
}

const struct schema *metric_table_find_schema(const struct metric_table *table, uint64_t id)
{
	return index_find(&table->schema_index, &(struct schema){ .id = id });
}

int metric_table_add_schema(struct metric_table *table, struct schema schema)
{
	AUTO_FREE struct schema *new = malloc(sizeof(*new));

	if (!new || !array_reserve(&table->schemas, 1))
		return -ENOMEM;
	*new = schema;
	if (!index_add(&table->schema_index, new))
		return -ENOMEM;
	table->schemas.items[table->schemas.count++] = TAKE(new);
	table->version++;
	set_charge(table, table->declared_bytes + SCHEMA_BYTES + names_size(&schema.owner->metric));
	return 0;
}

int metric_table_declare_schema(struct metric_table *table, const struct metric *declared,
				struct schema schema, uint32_t max_key_count)
{
	const struct schema *known = metric_table_find_schema(table, schema.id);

	/* An ID is a digest, which names that are chosen for it could share. */
	if (known)
		return metric_compare(&known->owner->metric, declared)
			       ? 0
			       : metric_table_declare(table, known->owner, declared);
	if (table->schemas.count >= max_key_count + LIMIT_SPARE_SCHEMAS ||
	    !has_room(table, SCHEMA_BYTES + names_size(declared) + details_size(declared)))
		return 0;
	schema.owner = metric_table_get(table, declared);
	if (!schema.owner || metric_table_add_schema(table, schema))
		return -ENOMEM;
	return metric_table_declare(table, schema.owner, declared);
}
