#include "tests/api/fixture.h"

TEST(WITH_DAEMON, metrics_series_and_keys_lead_to_one_another)
{
	struct tally_action *action = increment("c", "size");
	AUTO(tally_snapshot) snapshot = NULL;
	AUTO(tally_map_key_set) keys = NULL;
	const char *texts[] = { "size{word=\"a\\\"\"}[..5]", "size{word=\"a\\\"\"}[6..]",
				"size{word=\"a\\\"\"}[sum]", "size{word=\"a\\\"\"}[count]" };

	OK(tally_action_add_by_field(action, "word"));
	OK(tally_action_set_histogram(action, "n", (int64_t[]){ 5 }, 1));
	OK(tally_action_set_unit(action, "bytes"));
	count(action);
	emit(9, "a\"");
	emit(1, "a\"");
	emit(1, "b");
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	OK(tally_map_channel_get_keys(channel_of(snapshot, 0), &keys));

	const struct tally_metric *metric = tally_map_key_set_get_metric_at_index(keys, 0);
	const struct tally_series *series = tally_metric_get_series_at_index(metric, 0);

	ck_assert_uint_eq(tally_map_key_set_get_metric_count(keys), 1);
	ck_assert_str_eq(tally_metric_get_name(metric), "size");
	ck_assert_str_eq(tally_metric_kind_name(tally_metric_get_kind(metric)), "histogram");
	ck_assert_str_eq(tally_metric_get_unit(metric), "bytes");
	ck_assert_ptr_null(tally_metric_get_description(metric));
	ck_assert_str_eq(tally_metric_get_label_at_index(metric, 0), "word");
	ck_assert_uint_eq(tally_metric_get_bound_count(metric), 1);
	ck_assert_int_eq(tally_metric_get_bound_at_index(metric, 0), 5);
	ck_assert_uint_eq(tally_metric_get_series_count(metric), 2);
	ck_assert_ptr_eq(tally_series_get_metric(series), metric);
	ck_assert_str_eq(tally_series_get_label_value_at_index(series, 0), "a\"");
	ck_assert_uint_eq(tally_series_get_key_count(series), ARRAY_LENGTH(texts));
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
		const struct tally_map_key *key = tally_series_get_key_at_index(series, i);

		ck_assert_str_eq(GET(const char *, tally_map_key_string_get_string, key), texts[i]);
		ck_assert_ptr_eq(tally_series_of_key(key), series);
	}
	ck_assert_ptr_null(tally_map_key_set_get_metric_at_index(keys, 1));
	ck_assert_ptr_null(tally_metric_get_label_at_index(metric, 1));
	ck_assert_ptr_null(tally_metric_get_series_at_index(metric, 2));
	ck_assert_ptr_null(tally_series_get_label_value_at_index(series, 1));
	ck_assert_ptr_null(tally_series_get_key_at_index(series, 4));
	ck_assert_str_eq(tally_metric_kind_name(1000), "unknown");
}
