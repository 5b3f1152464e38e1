#include <stdlib.h>

#include "base/scoped.h"
#include "sessiond/model/admission.h"
#include "sessiond/model/totals.h"
#include "tests/unit/model/fixture.h"

#define AUTO_SAMPLE __attribute__((cleanup(sample_destroy))) struct sample
#define CELLS(array) ((cells_t){ array, ARRAY_LENGTH(array), ARRAY_LENGTH(array) })

static struct key *fixed_key(struct channel *channel, const char *text)
{
	struct key *key;

	ck_assert_int_eq(keys_admit_fixed(&channel->keys, text, &key), 0);
	return key;
}

START_TEST(a_32_bit_wrap_reaches_the_shared_group_with_its_flag)
{
	struct channel *channel = add_channel(32, 8);
	struct key *key = fixed_key(channel, "k");
	struct cell cells[] = { { key->slot, 0, { .value = 1LL << 31 } },
				{ key->slot, 3, { .value = 5 } } };
	struct reading reading = { .source = &add_group(channel, add_process(1, 64))->source,
				   .cells = CELLS(cells) };

	ck_assert_int_eq(sample_retire(&reading), 0);
	ck_assert_int_eq(key->shared.number, INT32_MIN + 5);
	ck_assert(key->shared.overflow);
	ck_assert(cds_list_empty(&channel->sources));
}

START_TEST(slots_that_were_never_handed_out_count_for_nothing)
{
	struct channel *channel = add_channel(64, 8);
	struct key *key = fixed_key(channel, "k");
	struct cell cells[] = { { SEGMENT_FIRST_FIXED_SLOT - 1, 0, { .value = 1 } },
				{ key->slot, 0, { .value = 2 } },
				{ key->slot + 1, 0, { .value = 4 } } };
	struct reading reading = { .source = &add_group(channel, add_process(1, 64))->source,
				   .cells = CELLS(cells) };
	AUTO_SAMPLE sample;

	ck_assert_int_eq(sample_take(&sample, channel, &reading, 1), 0);
	ck_assert_uint_eq(sample.groups.items[0].values.count, 1);
	ck_assert_int_eq(sample_total(&sample, key), 2);
}

START_TEST(a_histogram_is_one_series_however_many_buckets_it_has)
{
	struct channel *channel = add_channel(64, 1);
	uint32_t slot = SEGMENT_FIRST_FIXED_SLOT + 1;
	struct field_key buckets[] = {
		{ RECORD_BUCKET, "h", 1, .bucket = { PART_BUCKET, .lowest = 3, .highest = 4 } },
		{ RECORD_BUCKET, "h", 1, .bucket = { PART_BUCKET, .lowest = 5, .highest = 8 } }
	};
	struct cell cells[] = { { slot, 0, { .value = 2 } },
				{ slot + 1, 0, { .value = 7 } },
				{ slot + 2, 0, { .value = 5 } },
				{ slot + 3, 0, { .value = 30 } } };
	struct reading reading = { .source = &add_group(channel, add_process(1, 64))->source,
				   .cells = CELLS(cells),
				   .key_slots = (uint32_t[]){ slot, slot + 2 },
				   .key_numbers = (uint32_t[]){ 0, 1 },
				   .keys = buckets,
				   .key_count = ARRAY_LENGTH(buckets) };
	struct admission admission = { channel, &reading, 1, .is_whole = true };
	AUTO_SAMPLE sample;

	ck_assert_int_eq(admission_learn(&admission), 0);
	ck_assert_int_eq(admission_settle(&admission, false), 0);
	ck_assert_int_eq(sample_take(&sample, channel, &reading, 1), 0);
	ck_assert_int_eq(sample_total(&sample, keys_find(&channel->keys, "h[3..4]")), 2);
	ck_assert_int_eq(sample_total(&sample, keys_find(&channel->keys, "h[count]")), 7);
	ck_assert_int_eq(sample_total(&sample, keys_find(&channel->keys, "h[sum]")), 37);
	ck_assert_uint_eq(sample.drops[DROP_MAP_FULL], 0);
}

START_TEST(keys_from_fields_never_crowd_out_a_fixed_one)
{
	struct channel *channel = add_channel(64, 1);
	struct metric noise = metric_named("noise");
	struct series_name name;
	struct series *series;
	struct key *key;

	ck_assert(series_name_init(&name, &noise, ""));
	ck_assert_int_eq(keys_add_series(&channel->keys, &name, &series), 0);
	ck_assert_uint_eq(fixed_key(channel, "k")->index, 1);
	ck_assert_int_ne(keys_admit_fixed(&channel->keys, "second", &key), 0);
}

/* Cells rise and fall, through 0 too, and so come and go in the readings. */
START_TEST(read_and_reset_intervals_add_up_to_the_total)
{
	struct channel *channel = add_channel(64, 8);
	struct key *key = fixed_key(channel, "k");
	struct source *source = &add_group(channel, add_process(1, 64))->source;
	int64_t values[CPU_COUNT] = { 0 };
	int64_t total = 0;
	int64_t intervals = 0;
	unsigned int seed = 1;

	for (int round = 0; round < 500; round++) {
		struct reading reading = { .source = source };
		AUTO_SAMPLE sample;

		for (uint32_t cpu = 0; cpu < CPU_COUNT; cpu++) {
			int amount = rand_r(&seed) % 3 - 1;

			values[cpu] += amount;
			total += amount;
			if (values[cpu])
				ck_assert(array_append(
					&reading.cells,
					(struct cell){ key->slot, cpu, { .value = values[cpu] } }));
		}
		ck_assert_int_eq(sample_take(&sample, channel, &reading, 1), 0);
		intervals += sample_total(&sample, key);
		sample_reset(&sample, &reading, 1);
		ck_assert_int_eq(intervals, total);
	}
}

TCase *samples_case(void)
{
	TCase *cases = fixture_case("samples");

	tcase_add_test(cases, a_32_bit_wrap_reaches_the_shared_group_with_its_flag);
	tcase_add_test(cases, slots_that_were_never_handed_out_count_for_nothing);
	tcase_add_test(cases, a_histogram_is_one_series_however_many_buckets_it_has);
	tcase_add_test(cases, keys_from_fields_never_crowd_out_a_fixed_one);
	tcase_add_test(cases, read_and_reset_intervals_add_up_to_the_total);
	return cases;
}
