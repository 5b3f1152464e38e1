/* What a segment's source remembers from one reading to the next. */
#include <fcntl.h>
#include <sys/stat.h>

#include "consumerd/source/segment-source.h"
#include "tests/patience.h"
#include "tests/unit/consumer/handmade.h"
#include "tests/unit/consumer/suites.h"

#define CPUS 2
#define KEYS 4096
#define FAR_SLOT 2000

static struct handmade segment;
static struct mapping_allowance allowance;
static struct source *source;
static Consumer__Reading reading;

static void set_up(void)
{
	allowance.left = 1;
	segment = handmade_new(CPUS, KEYS);
	consumer__reading__init(&reading);
	ck_assert(!segment_source_new(dup(segment.fd), CPUS, KEYS, SEGMENT_ONE_AREA, &allowance,
				      &source));
}

static void tear_down(void)
{
	reading_clear(&reading);
	source_destroy(source);
	handmade_free(&segment);
}

static struct stat status_now(void)
{
	struct stat status;

	ck_assert_int_eq(fstat(segment.fd, &status), 0);
	return status;
}

/* Reading has to allocate nothing. */
static void expect(const char *keys, const char *cells)
{
	blkcnt_t blocks = status_now().st_blocks;

	reading_clear(&reading);
	ck_assert_int_eq(source->ops->read(source, &(struct read_options){ 0 }, &reading), 0);
	ck_assert_int_eq(status_now().st_blocks, blocks);
	assert_keys(&reading, keys);
	assert_cells(&reading, cells);
}

static void count_key(size_t root, const char *text)
{
	uint32_t slot =
		handmade_add(&segment, &handmade_roots(&segment)[root], RECORD_EVENTS, text)->slot;

	*handmade_cell(&segment, PLANE_RSEQ, slot, 0) = 1;
}

static void know_first_key(void)
{
	Consumer__SlotMap slot_map = CONSUMER__SLOT_MAP__INIT;

	slot_map.first_field_slot = segment.layout.first_field_slot;
	slot_map.columns = (uint32_t[]){ 7 };
	slot_map.n_columns = 1;
	source->slot_map = slot_map_copy(&slot_map);
}

START_TEST(a_key_is_sent_until_the_slot_map_has_it)
{
	count_key(0, "old");
	expect("old", "4112/0=1");
	expect("old", "4112/0=1");
	know_first_key();
	expect("", "4112/0=1");
	count_key(1, "new");
	expect("new", "4112/0=1 4113/0=1");
}

START_TEST(a_corrupt_segment_stays_marked_though_its_keys_are_known)
{
	count_key(0, "old");
	handmade_roots(&segment)[1] = UINT32_MAX;
	expect("old", "4112/0=1");
	know_first_key();
	expect("", "4112/0=1");
	ck_assert(reading.corrupt);
}

START_TEST(a_page_that_appears_between_readings_is_read)
{
	*handmade_cell(&segment, PLANE_RSEQ, 16, 0) = 1;
	expect("", "16/0=1");
	expect("", "16/0=1");
	*handmade_cell(&segment, PLANE_ATOMIC, FAR_SLOT, 1) = 2;
	expect("", "16/0=1 2000/1=2");
}

START_TEST(a_page_that_takes_the_place_of_a_punched_one_is_read)
{
	off_t page = getpagesize();
	off_t offset = (off_t)segment_cell_offset(&segment.layout, PLANE_RSEQ, 16, 0) / page * page;

	*handmade_cell(&segment, PLANE_RSEQ, 16, 0) = 1;
	expect("", "16/0=1");

	struct timespec before = status_now().st_ctim;

	/* On older kernels, a file's times move only with the scheduler's tick. */
	do
		ck_assert(!fallocate(segment.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
				     page));
	while (status_now().st_ctim.tv_nsec == before.tv_nsec);
	*handmade_cell(&segment, PLANE_ATOMIC, FAR_SLOT, 1) = 2;
	expect("", "2000/1=2");
}

Suite *rereading_suite(void)
{
	Suite *suite = suite_create("rereading");
	TCase *tests = tcase_create("rereading");

	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_set_timeout(tests, TEST_TIMEOUT_SECONDS);
	tcase_add_test(tests, a_key_is_sent_until_the_slot_map_has_it);
	tcase_add_test(tests, a_corrupt_segment_stays_marked_though_its_keys_are_known);
	tcase_add_test(tests, a_page_that_appears_between_readings_is_read);
	tcase_add_test(tests, a_page_that_takes_the_place_of_a_punched_one_is_read);
	suite_add_tcase(suite, tests);
	return suite;
}
