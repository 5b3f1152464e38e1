/* Percentiles against sorting, on snapshots that are made here from known samples. */
#include <math.h>

#include "base/array.h"
#include "proto/cells.h"
#include "rules/metric.h"
#include "tests/api/peer.h"

#define MAX_SAMPLES 1000
#define BUCKET_COUNT 66

struct samples {
	double values[MAX_SAMPLES];
	size_t count;
	bool are_real;
};

static int compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static uint32_t fine_cell_of(double sample)
{
	int number = sample ? (int)ceill(FINE_BUCKETS_PER_OCTAVE * log2l(fabs(sample))) : 0;

	if (!sample)
		return CELL_FINE_ZERO;
	return sample < 0 ? CELL_FINE_NEGATIVE - number : CELL_FINE_POSITIVE + number;
}

/* The one group of a snapshot, whose details are all on its first key. */
struct group {
	uint32_t keys[BUCKET_COUNT], cpus[BUCKET_COUNT];
	int64_t counts[BUCKET_COUNT];
	uint32_t detail_keys[MAX_SAMPLES + 2], details[MAX_SAMPLES + 2];
	int64_t values[MAX_SAMPLES + 2], tags[MAX_SAMPLES + 2];
	size_t detail_count;
};

static void add_extreme(struct group *group, uint32_t detail, double sample, bool is_real)
{
	struct wide cell =
		is_real ? double_cell(sample) : number_cell(NUMBER_SIGNED, (int64_t)sample, 0);

	group->details[group->detail_count] = detail;
	group->values[group->detail_count] = cell.value;
	group->tags[group->detail_count++] = cell.wraps;
}

static void add_details(struct group *group, const struct samples *sorted)
{
	for (size_t i = 0; i < sorted->count; i++) {
		uint32_t cell = fine_cell_of(sorted->values[i]);

		if (!i || group->details[group->detail_count - 1] != cell)
			group->details[group->detail_count++] = cell;
		group->values[group->detail_count - 1]++;
	}
	add_extreme(group, CELL_MINIMUM, sorted->values[0], sorted->are_real);
	add_extreme(group, CELL_MAXIMUM, sorted->values[sorted->count - 1], sorted->are_real);
}

static struct tally_distribution *read_distribution(struct peer *peer, const Rpc__Snapshot *message)
{
	AUTO(tally_snapshot) snapshot = NULL;
	AUTO(tally_map_key_set) keys = NULL;
	AUTO(tally_map_group_set) groups = NULL;
	AUTO(tally_map_values_set) values = NULL;
	struct tally_distribution *distribution;

	peer_answer(peer, REPLY(SNAPSHOT, snapshot, (Rpc__Snapshot *)message));
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	OK(tally_map_channel_get_keys(channel_of(snapshot, 0), &keys));
	OK(tally_map_channel_get_groups(channel_of(snapshot, 0), &groups));
	OK(tally_map_group_get_values(group_at(groups, 0), &values));
	OK(tally_distribution_create(&distribution));
	OK(tally_distribution_add(distribution, tally_series_of_key(key_in(keys, "a")), values));
	return distribution;
}

/* Sorts @samples. Without @has_details, the snapshot is like one of release 0.1. */
static struct tally_distribution *distribution_of(struct peer *peer, struct samples *samples,
						  bool has_details)
{
	size_t bound_count;
	const int64_t *bounds = metric_bounds(&(struct metric){ 0 }, &bound_count);
	Rpc__Key keys[BUCKET_COUNT];
	Rpc__Key *pointers[BUCKET_COUNT];
	struct group group = { 0 };
	struct sample sample;

	ck_assert_uint_eq(bound_count + 1, BUCKET_COUNT);
	sample_init(&sample);
	qsort(samples->values, samples->count, sizeof(double), compare_doubles);
	for (size_t i = 0, next = 0; i < BUCKET_COUNT; i++) {
		Rpc__Key *key = pointers[i] = &keys[i];

		*key = sample.key[0];
		key->kind = RPC__KEY_KIND__KEY_KIND_HISTOGRAM_BUCKET;
		key->lowest = i ? bounds[i - 1] + 1 : INT64_MIN;
		key->highest = i < bound_count ? bounds[i] : INT64_MAX;
		group.keys[i] = i;
		for (; next < samples->count &&
		       (samples->values[next] < 0 || ceill(samples->values[next]) <= key->highest);
		     next++)
			group.counts[i]++;
	}
	if (has_details)
		add_details(&group, samples);

	Rpc__Group *message = &sample.group;

	sample.values.keys = pointers;
	sample.values.n_keys = sample.values.key_count = BUCKET_COUNT;
	message->n_overflows = 0;
	message->n_key_indices = message->n_cpus = message->n_values = BUCKET_COUNT;
	message->key_indices = group.keys;
	message->cpus = group.cpus;
	message->values = group.counts;
	message->n_detail_keys = message->n_details = group.detail_count;
	message->n_detail_values = message->n_detail_tags = group.detail_count;
	message->detail_keys = group.detail_keys;
	message->details = group.details;
	message->detail_values = group.values;
	message->detail_tags = group.tags;
	return read_distribution(peer, &sample.snapshot);
}

static void expect_close(const struct tally_distribution *distribution,
			 const struct samples *sorted)
{
	ck_assert_uint_eq(tally_distribution_get_count(distribution), sorted->count);
	for (size_t permille = 0; permille <= 1000; permille++) {
		size_t rank = (sorted->count * permille + 999) / 1000;
		double exact = sorted->values[rank ? rank - 1 : 0];
		long double value = NAN;
		enum tally_precision precision = tally_distribution_get_percentile(
			distribution, (double)permille / 10, &value);

		if (precision != TALLY_PRECISION_CLOSE ||
		    !(fabsl(value - exact) <= 0.022 * fabs(exact)))
			ck_abort_msg("%zu permille of %zu: %Lg for %g, precision %d", permille,
				     sorted->count, value, exact, precision);
	}
}

/* Their sizes are spread over @octaves, from 2^@least on. */
static void draw(struct samples *samples, size_t count, int least, int octaves, bool has_negatives)
{
	for (size_t i = 0; i < count; i++) {
		double sample = exp2(least + octaves * drand48());

		sample = has_negatives && lrand48() % 2 ? -sample : sample;
		samples->values[samples->count++] = samples->are_real ? sample : trunc(sample);
	}
}

TEST(WITH_FOLDER, a_percentile_is_close_to_the_sample_of_its_rank_whatever_the_data)
{
	static const size_t counts[] = { 1, 2, 3, 10, 100, MAX_SAMPLES };
	AUTO(peer) peer = peer_open();

	srand48(1);
	for (int round = 0; round < 240; round++) {
		struct samples samples = { .are_real = round / 6 % 2 };
		int least =
			samples.are_real ? (int)(lrand48() % 80) - 60 : (int)(lrand48() % 8) - 1;
		long double value;

		draw(&samples, counts[round % 6], least, round / 24 % 2 ? 2 : 40, round / 12 % 2);

		AUTO(tally_distribution) distribution = distribution_of(peer, &samples, true);

		expect_close(distribution, &samples);
		ck_assert(tally_distribution_get_minimum(distribution, &value) &&
			  value == samples.values[0]);
		ck_assert(tally_distribution_get_maximum(distribution, &value) &&
			  value == samples.values[samples.count - 1]);
		for (int percent = 0; percent <= 100; percent++) {
			tally_distribution_get_percentile(distribution, percent, &value);
			if (value < samples.values[0] || value > samples.values[samples.count - 1])
				ck_abort_msg("p%d is outside the extremes", percent);
		}
	}
}

TEST(WITH_FOLDER, a_subtraction_leaves_the_later_samples_and_only_an_extreme_that_they_set)
{
	AUTO(peer) peer = peer_open();
	struct samples all = { 0 };
	struct samples later = { 0 };
	long double value;

	srand48(2);
	draw(&all, 500, 0, 10, false);

	AUTO(tally_distribution) earlier = distribution_of(peer, &all, true);

	draw(&later, 300, 5, 10, false);
	qsort(later.values, later.count, sizeof(double), compare_doubles);
	memcpy(all.values + all.count, later.values, later.count * sizeof(double));
	all.count += later.count;

	AUTO(tally_distribution) distribution = distribution_of(peer, &all, true);

	OK(tally_distribution_subtract(distribution, earlier));
	expect_close(distribution, &later);
	ck_assert(!tally_distribution_get_minimum(distribution, &value));
	ck_assert(tally_distribution_get_maximum(distribution, &value) &&
		  value == later.values[later.count - 1]);
	OK(tally_distribution_subtract(earlier, earlier));
	ck_assert_int_eq(tally_distribution_get_percentile(earlier, 50, &value),
			 TALLY_PRECISION_NONE);
}

TEST(WITH_FOLDER, without_fine_buckets_a_percentile_is_an_estimate_inside_its_bucket)
{
	AUTO(peer) peer = peer_open();
	struct samples samples = { { -7, 1, 300, 301 }, .count = 4 };
	AUTO(tally_distribution) distribution = distribution_of(peer, &samples, false);
	long double value;

	ck_assert(!tally_distribution_get_maximum(distribution, &value));
	ck_assert_uint_eq(tally_distribution_get_fine_bucket_count(distribution), 0);
	ck_assert_int_eq(tally_distribution_get_percentile(distribution, 25, &value),
			 TALLY_PRECISION_AT_MOST);
	ck_assert(value == -1);
	ck_assert_int_eq(tally_distribution_get_percentile(distribution, 50, &value),
			 TALLY_PRECISION_CLOSE);
	ck_assert(value == 1);
	ck_assert_int_eq(tally_distribution_get_percentile(distribution, 75, &value),
			 TALLY_PRECISION_ESTIMATE);
	ck_assert(value >= 257 && value <= 512);
	ck_assert_int_eq(tally_distribution_get_percentile(distribution, 101, &value),
			 TALLY_PRECISION_NONE);
}

TEST(WITH_FOLDER, fine_buckets_ascend_and_are_numbered_as_in_prometheus)
{
	static const int expected[][3] = {
		{ -1, 32, 1 }, { 0, 0, 1 }, { 1, -16, 1 }, { 1, 16, 2 }
	};
	AUTO(peer) peer = peer_open();
	struct samples samples = { { 2, 0.5, 0, -4, 1.99 }, .count = 5, .are_real = true };
	AUTO(tally_distribution) distribution = distribution_of(peer, &samples, true);

	ck_assert_uint_eq(tally_distribution_get_fine_bucket_count(distribution), 4);
	for (size_t i = 0; i < ARRAY_LENGTH(expected); i++) {
		int got[3];

		got[2] = (int)tally_distribution_get_fine_bucket_at_index(distribution, i, &got[0],
									  &got[1]);
		ck_assert_mem_eq(got, expected[i], sizeof(got));
	}
}
