#include "consumerd/read/sum.h"

#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "consumerd/read/key-list.h"
#include "proto/cells.h"
#include "tests/patience.h"
#include "tests/unit/consumer/handmade.h"
#include "tests/unit/consumer/suites.h"

#define FIXED_SLOTS 20
#define FIELD 100

struct cell {
	uint32_t slot;
	uint32_t cpu;
	int64_t value;
};

static Consumer__Sum order;
static struct sum *sum;
static Consumer__Reading baseline;
static Consumer__SlotMap slot_map;

static void set_up(void)
{
	static uint32_t columns[] = { 5, 0, 5, 3, 9 };

	consumer__sum__init(&order);
	order.fixed_slot_count = FIXED_SLOTS;
	order.column_count = 9;
	sum = sum_new(&order);
	consumer__reading__init(&baseline);
	consumer__slot_map__init(&slot_map);
	slot_map.first_field_slot = FIELD;
	slot_map.columns = columns;
	slot_map.n_columns = ARRAY_LENGTH(columns);
	slot_map.baseline = &baseline;
	slot_map.bits = 64;
}

static void tear_down(void)
{
	reading_clear(&baseline);
	sum_free(sum);
}

/* @cells end with a value of 0. */
static void fill(Consumer__Reading *reading, const struct cell *cells)
{
	for (; cells->value; cells++)
		ck_assert(!reading_add_cell(reading, cells->slot, cells->cpu,
					    (struct wide){ .value = cells->value }));
}

static bool add_cells(const struct cell *cells)
{
	Consumer__Reading reading = CONSUMER__READING__INIT;

	fill(&reading, cells);

	bool taken = sum_add(sum, &slot_map, &reading);

	reading_clear(&reading);
	return taken;
}

#define CELLS(...) ((const struct cell[]){ __VA_ARGS__, { 0 } })
#define ADD(...) add_cells(CELLS(__VA_ARGS__))

static void assert_totals(const char *expected)
{
	Consumer__Reading totals = CONSUMER__READING__INIT;

	ck_assert_int_eq(sum_write(sum, &totals), 0);
	assert_cells(&totals, expected);
	reading_clear(&totals);
}

START_TEST(cells_are_summed_by_slot_or_column_and_by_sign)
{
	ck_assert(ADD({ 16, 0, 1 }, { 16, 3, 2 }, { FIELD, 0, 4 }, { FIELD + 2, 1, 8 }));
	ck_assert(ADD({ 16, 1, -16 }, { FIELD + 3, 0, 32 }));
	assert_totals("16/0=3 16/1=-16 23/0=32 25/0=12");
}

START_TEST(a_baseline_is_taken_off_even_where_the_cell_has_gone)
{
	fill(&baseline, CELLS({ 16, 0, 5 }, { 17, 0, 7 }, { 18, 1, 1 }));
	ck_assert(ADD({ 16, 0, 6 }, { 16, 1, 2 }, { 18, 1, 1 }));
	assert_totals("16/0=3 17/1=-7");
}

START_TEST(a_total_keeps_its_wraps)
{
	ck_assert(ADD({ 16, 0, INT64_MAX }));
	ck_assert(ADD({ 16, 0, 1 }));
	assert_totals("16/0=-9223372036854775808^1");
}

START_TEST(a_source_in_which_a_key_might_wrap_is_left_out_entirely)
{
	slot_map.bits = 32;
	ck_assert(!ADD({ 16, 0, 1 }, { 17, 0, 1LL << 31 }));
	ck_assert(!ADD({ FIELD, 0, 1 << 30 }, { FIELD + 2, 0, 1 << 30 }));
	ck_assert(!ADD({ 16, 0, 1 << 30 }, { FIELD, 0, 1 << 30 }));
	slot_map.bits = 64;
	ck_assert(!ADD({ FIELD, 0, INT64_MIN }, { FIELD + 2, 0, INT64_MIN }));
	fill(&baseline, CELLS({ 16, 0, -1 }));
	ck_assert(!ADD({ 16, 0, INT64_MAX }));
	assert_totals("");
}

START_TEST(a_source_with_a_cell_that_has_no_place_is_left_out_entirely)
{
	static const uint32_t slots[] = { FIXED_SLOTS, FIELD + 1, FIELD + 4, FIELD + 5 };

	for (size_t i = 0; i < ARRAY_LENGTH(slots); i++)
		ck_assert(!ADD({ 16, 0, 1 }, { slots[i], 0, 1 }));
	slot_map.baseline = NULL;
	ck_assert(!ADD({ 16, 0, 1 }));
	assert_totals("");
}

/* Gives @reading the keys "k@first" and on, in slots from 0. */
static void give_keys(Consumer__Reading *reading, uint32_t first, uint32_t count)
{
	reading->keys = calloc(count, sizeof(Consumer__FieldKey *));
	ck_assert_ptr_nonnull(reading->keys);
	for (uint32_t i = 0; i < count; i++) {
		Consumer__FieldKey *key = malloc(sizeof(*key) + 16);

		ck_assert_ptr_nonnull(key);
		consumer__field_key__init(key);
		key->slot = i;
		key->text.data = (uint8_t *)(key + 1);
		key->text.len = snprintf((char *)key->text.data, 16, "k%u", first + i);
		reading->keys[reading->n_keys++] = key;
	}
}

START_TEST(a_reply_lists_a_key_once_however_many_readings_have_it)
{
	Consumer__Reading reading = CONSUMER__READING__INIT;
	struct key_list list = { 0 };

	for (uint32_t first = 0; first <= 100; first += 50) {
		give_keys(&reading, first, 100);
		/* The same text, but another key. */
		reading.keys[0]->kind = first == 100;
		ck_assert_int_eq(key_list_take(&list, &reading), 0);
		ck_assert(reading.n_keys == 0 && reading.n_key_numbers == 100);
		for (uint32_t i = 0; i < 100; i++) {
			const Consumer__FieldKey *key = list.items[reading.key_numbers[i]];

			ck_assert_uint_eq(reading.key_slots[i], i);
			ck_assert_uint_eq(strtoul((char *)key->text.data + 1, NULL, 10), first + i);
		}
		reading_clear(&reading);
	}
	ck_assert_uint_eq(list.count, 201);
	key_list_clear(&list);
}

/* A record with @count samples in one fine bucket, of which @maximum is the largest. */
static void fill_bucket(Consumer__Reading *reading, uint32_t slot, int64_t count, int64_t maximum)
{
	fill(reading, CELLS({ slot, 0, count }, { slot, CELL_FINE_ZERO + maximum, count }));
	ck_assert(!reading_add_cell(reading, slot, CELL_MAXIMUM,
				    number_cell(NUMBER_SIGNED, maximum, 0)));
}

static bool add_bucket(uint32_t slot, int64_t count, int64_t maximum)
{
	Consumer__Reading reading = CONSUMER__READING__INIT;

	fill_bucket(&reading, slot, count, maximum);

	bool taken = sum_add(sum, &slot_map, &reading);

	reading_clear(&reading);
	return taken;
}

START_TEST(details_are_merged_each_in_its_own_way)
{
	ck_assert(add_bucket(FIELD, 3, 7) && add_bucket(FIELD + 2, 4, 2));
	ck_assert(!add_bucket(FIELD + 1, 1, 9));
	fill_bucket(&baseline, FIELD, 10, 7);
	ck_assert(add_bucket(FIELD, 11, 7));
	assert_totals("25/0=8 25/131074=4 25/131079=4 25/196610=7^1");
}

START_TEST(a_source_that_needs_rotating_is_left_out)
{
	Consumer__Reading reading = CONSUMER__READING__INIT;

	reading.is_short = true;
	ck_assert(!sum_add(sum, &slot_map, &reading));
	reading.is_short = false;
	reading.has_closed_area = true;
	ck_assert(!sum_add(sum, &slot_map, &reading));
}

Suite *sum_suite(void)
{
	Suite *suite = suite_create("sum");
	TCase *tests = tcase_create("sum");

	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_set_timeout(tests, TEST_TIMEOUT_SECONDS);
	tcase_add_test(tests, cells_are_summed_by_slot_or_column_and_by_sign);
	tcase_add_test(tests, a_baseline_is_taken_off_even_where_the_cell_has_gone);
	tcase_add_test(tests, a_total_keeps_its_wraps);
	tcase_add_test(tests, a_source_in_which_a_key_might_wrap_is_left_out_entirely);
	tcase_add_test(tests, a_source_with_a_cell_that_has_no_place_is_left_out_entirely);
	tcase_add_test(tests, a_reply_lists_a_key_once_however_many_readings_have_it);
	tcase_add_test(tests, details_are_merged_each_in_its_own_way);
	tcase_add_test(tests, a_source_that_needs_rotating_is_left_out);
	suite_add_tcase(suite, tests);
	return suite;
}
