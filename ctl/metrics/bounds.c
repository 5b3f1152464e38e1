#include "ctl/metrics/bounds.h"

#include "ctl/cli/memory.h"
#include "ctl/metrics/feeder.h"

#define LARGEST_POWER 62

static int compare_bounds(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static void set_powers_of_two(struct bounds *bounds)
{
	bounds->values = allocate(LARGEST_POWER + 3, sizeof(*bounds->values));
	bounds->values[bounds->count++] = -1;
	bounds->values[bounds->count++] = 0;
	for (int power = 0; power <= LARGEST_POWER; power++)
		bounds->values[bounds->count++] = INT64_C(1) << power;
}

static void set_from_action(struct bounds *bounds, const struct tally_action *action)
{
	size_t count = tally_action_get_bucket_count(action);

	if (!count) {
		set_powers_of_two(bounds);
		return;
	}
	bounds->values = allocate(count, sizeof(*bounds->values));
	for (size_t i = 0; i < count; i++) {
		int64_t bound = tally_action_get_bucket_at_index(action, i);

		if (bound != INT64_MAX)
			bounds->values[bounds->count++] = bound;
	}
}

/* Where several actions feed one histogram, only the bounds that they all have stay true. */
static void narrow_to_action(struct bounds *bounds, const struct tally_action *action)
{
	struct bounds other = { 0 };
	size_t kept = 0;

	set_from_action(&other, action);
	for (size_t i = 0; i < bounds->count; i++) {
		if (bsearch(&bounds->values[i], other.values, other.count, sizeof(*other.values),
			    compare_bounds))
			bounds->values[kept++] = bounds->values[i];
	}
	bounds->count = kept;
	bounds_destroy(&other);
}

static void apply_trigger(struct bounds *bounds, const struct tally_trigger *trigger,
			  const struct bounds_query *query)
{
	for (size_t i = 0; i < tally_trigger_get_action_count(trigger); i++) {
		const struct tally_action *action = tally_trigger_get_action_at_index(trigger, i);

		if (!feeds_histogram(trigger, action, query))
			continue;
		if (bounds->values)
			narrow_to_action(bounds, action);
		else
			set_from_action(bounds, action);
	}
}

/*
 * Another user's trigger may mean another session of the same name, or, among administrators, this
 * one. So it counts only if the session's owner has none.
 */
bool bounds_from_triggers(struct bounds *bounds, const struct tally_trigger_set *triggers,
			  const struct bounds_query *query)
{
	uid_t owner = tally_session_info_get_owner_uid(query->session);

	for (int anyone = 0; anyone <= 1 && !bounds->values; anyone++) {
		for (size_t i = 0; i < tally_trigger_set_get_count(triggers); i++) {
			const struct tally_trigger *trigger =
				tally_trigger_set_get_at_index(triggers, i);

			if (anyone || tally_trigger_get_owner_uid(trigger) == owner)
				apply_trigger(bounds, trigger, query);
		}
	}
	return bounds->values;
}

static bool is_power_of_two_bucket(const struct key *bucket)
{
	int64_t highest = bucket->highest;

	if (highest == INT64_MAX)
		return bucket->lowest == (INT64_C(1) << LARGEST_POWER) + 1;
	if (highest <= 0)
		return highest >= -1 && bucket->lowest == (highest ? INT64_MIN : 0);
	return !(highest & (highest - 1)) && bucket->lowest == highest / 2 + 1;
}

static void set_edges(struct bounds *bounds, const struct key *const *buckets, size_t count)
{
	int64_t *edges = bounds->values = allocate(count, 2 * sizeof(*edges));
	size_t edge_count = 0;

	for (size_t i = 0; i < count; i++) {
		if (buckets[i]->lowest != INT64_MIN)
			edges[edge_count++] = buckets[i]->lowest - 1;
		if (buckets[i]->highest != INT64_MAX)
			edges[edge_count++] = buckets[i]->highest;
	}
	qsort(edges, edge_count, sizeof(*edges), compare_bounds);
	for (size_t i = 0; i < edge_count; i++) {
		if (!bounds->count || edges[i] != edges[bounds->count - 1])
			edges[bounds->count++] = edges[i];
	}
}

void bounds_from_buckets(struct bounds *bounds, const struct key *const *buckets, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (!is_power_of_two_bucket(buckets[i])) {
			set_edges(bounds, buckets, count);
			return;
		}
	}
	set_powers_of_two(bounds);
}

void bounds_remove_inside(struct bounds *bounds, const struct key *bucket)
{
	size_t kept = 0;

	for (size_t i = 0; i < bounds->count; i++) {
		if (bounds->values[i] < bucket->lowest || bounds->values[i] >= bucket->highest)
			bounds->values[kept++] = bounds->values[i];
	}
	bounds->count = kept;
}

void bounds_destroy(struct bounds *bounds)
{
	free(bounds->values);
}
