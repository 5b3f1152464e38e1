#include "tests/api/fixture.h"

static void count_five(void)
{
	count(increment("c", "k"));
	emit(1, "x");
	emit(1, "x");
	OK(tally_session_add_value(fixture.handle, "s", "c", "k", 3));
}

TEST(WITH_DAEMON, a_snapshot_of_totals_has_one_group_with_one_map)
{
	AUTO(tally_snapshot) snapshot = NULL;
	AUTO(tally_map_group_set) groups = NULL;
	AUTO(tally_map_values_set) values = NULL;

	count_five();
	OK(tally_take_snapshot(fixture.handle, "s", TALLY_SNAPSHOT_TOTALS, &snapshot));
	OK(tally_map_channel_get_groups(channel_of(snapshot, 0), &groups));
	ck_assert_uint_eq(GET(uint64_t, tally_map_group_set_get_count, groups), 1);
	ck_assert_int_eq(
		GET(enum tally_map_group_type, tally_map_group_get_type, group_at(groups, 0)),
		TALLY_MAP_GROUP_TYPE_TOTAL);
	OK(tally_map_group_get_values(group_at(groups, 0), &values));
	ck_assert_uint_eq(GET(uint64_t, tally_map_values_set_get_count, values), 1);
	ck_assert_int_eq(total_in(channel_of(snapshot, 0), "k"), 5);
}

TEST(WITH_DAEMON, totals_can_be_read_and_reset_in_one_step)
{
	AUTO(tally_snapshot) first = NULL;
	AUTO(tally_snapshot) second = NULL;

	count_five();
	OK(tally_take_snapshot(fixture.handle, "s", TALLY_SNAPSHOT_TOTALS | TALLY_SNAPSHOT_RESET,
			       &first));
	emit(1, "x");
	OK(tally_take_snapshot(fixture.handle, "s", TALLY_SNAPSHOT_TOTALS, &second));
	ck_assert_int_eq(total_in(channel_of(first, 0), "k"), 5);
	ck_assert_int_eq(total_in(channel_of(second, 0), "k"), 1);
}
