#include <lttng/lttng.h>

#include "tests/api/fixture.h"

TEST(WITH_FOLDER, the_default_handle_opens_once_there_is_a_daemon)
{
	ck_assert_int_eq(lttng_start_tracing("s"), -LTTNG_ERR_NO_SESSIOND);
	ck_assert_ptr_nonnull(strstr(lttng_strerror(-LTTNG_ERR_NO_SESSIOND), fixture.rundir));
	start_daemon(NULL);
	ck_assert_int_eq(lttng_start_tracing("typo"), -LTTNG_ERR_SESS_NOT_FOUND);
	ck_assert_ptr_nonnull(strstr(lttng_strerror(LTTNG_ERR_SESS_NOT_FOUND), "typo"));
	ck_assert_str_eq(lttng_strerror(LTTNG_OK), "success");
	ck_assert_str_eq(lttng_strerror(INT_MIN), "unknown error");
}

TEST(WITH_DAEMON, lttngs_names_stop_start_and_clear_a_session)
{
	struct lttng_clear_handle *clearing;

	ck_assert_int_eq(lttng_start_tracing("s"), -LTTNG_ERR_TRACE_ALREADY_STARTED);
	OK(lttng_stop_tracing("s"));
	ck_assert_int_eq(lttng_stop_tracing_no_wait("s"), -LTTNG_ERR_TRACE_ALREADY_STOPPED);
	OK(lttng_start_tracing("s"));
	OK(tally_session_add_value(fixture.handle, "s", "c", "k", 1));
	ck_assert_int_eq(lttng_clear_session("s", &clearing), LTTNG_OK);
	ck_assert_int_eq(lttng_clear_handle_wait_for_completion(clearing, -1),
			 LTTNG_CLEAR_HANDLE_STATUS_COMPLETED);
	ck_assert_int_eq(GET(enum lttng_error_code, lttng_clear_handle_get_result, clearing),
			 LTTNG_OK);
	lttng_clear_handle_destroy(clearing);
	ck_assert_int_eq(total_of("c", "k"), 0);
	ck_assert_int_eq(lttng_clear_session(NULL, NULL), LTTNG_ERR_INVALID);
}

TEST(WITH_DAEMON, lttngs_names_add_and_find_channels)
{
	AUTO(tally_map_channel_descriptor) descriptor = describe_channel("d", PER_UID, 8);
	struct lttng_map_channel_set *channels;
	struct lttng_map_channel *channel;

	ck_assert_int_eq(lttng_session_add_map_channel("s", descriptor), LTTNG_OK);
	ck_assert_int_eq(lttng_session_add_map_channel("s", descriptor), LTTNG_ERR_CHAN_EXIST);
	ck_assert_int_eq(
		lttng_session_list_map_channels("s", LTTNG_MAP_CHANNEL_TYPE_USER, &channels),
		LTTNG_OK);
	ck_assert_uint_eq(GET(uint64_t, lttng_map_channel_set_get_count, channels), 2);
	lttng_map_channel_set_destroy(channels);
	ck_assert_int_eq(lttng_session_get_map_channel_by_name("s", LTTNG_MAP_CHANNEL_TYPE_KERNEL,
							       "d", &channel),
			 LTTNG_ERR_CHAN_NOT_FOUND);
}
