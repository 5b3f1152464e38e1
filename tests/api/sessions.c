#include <pwd.h>
#include <time.h>

#include "tests/api/fixture.h"

static bool is_started(const char *name)
{
	AUTO(tally_session_info) info = NULL;

	OK(tally_get_session(fixture.handle, name, &info));
	return tally_session_info_is_started(info);
}

TEST(WITH_DAEMON, a_listed_session_has_its_owner_state_time_and_channels)
{
	AUTO(tally_session_info_set) sessions = NULL;
	const struct passwd *user = getpwuid(geteuid());
	struct timespec now;

	OK(tally_list_sessions(fixture.handle, &sessions));
	OK(clock_gettime(CLOCK_REALTIME, &now));
	ck_assert_uint_eq(tally_session_info_set_get_count(sessions), 1);
	ck_assert_ptr_null(tally_session_info_set_get_at_index(sessions, 1));

	const struct tally_session_info *info = tally_session_info_set_get_at_index(sessions, 0);

	ck_assert_str_eq(tally_session_info_get_name(info), "s");
	ck_assert_uint_eq(tally_session_info_get_owner_uid(info), geteuid());
	if (user)
		ck_assert_str_eq(tally_session_info_get_owner_name(info), user->pw_name);
	ck_assert(tally_session_info_is_started(info));
	ck_assert_uint_lt(now.tv_sec - tally_session_info_get_creation_time(info) / 1000000000,
			  3600);
	ck_assert_uint_eq(tally_session_info_get_channel_count(info), 1);
	ck_assert_str_eq(GET(const char *, tally_map_channel_get_name,
			     tally_session_info_get_channel_at_index(info, 0)),
			 "c");
	ck_assert_ptr_null(tally_session_info_get_channel_at_index(info, 1));
}

TEST(WITH_DAEMON, a_session_with_an_invented_name_goes_through_its_life)
{
	AUTO(tally_session_info) info = NULL;

	OK(tally_create_session(fixture.handle, NULL, &info));

	const char *name = tally_session_info_get_name(info);

	ck_assert(!is_started(name));
	OK(tally_start_session(fixture.handle, name));
	OK(tally_start_session(fixture.handle, name));
	ck_assert(is_started(name));
	OK(tally_stop_session(fixture.handle, name));
	ck_assert(!is_started(name));
	OK(tally_destroy_session(fixture.handle, name));
	REFUSED(tally_start_session(fixture.handle, name), TALLY_ERR_NO_SESSION, name);
}

TEST(WITH_DAEMON, clearing_zeroes_added_values_and_keeps_their_keys)
{
	OK(tally_session_add_value(fixture.handle, "s", "c", "{k", 7));
	OK(tally_session_add_value(fixture.handle, "s", "c", "{k", -2));
	ck_assert_int_eq(total_of("c", "{k"), 5);
	OK(tally_clear_session(fixture.handle, "s"));
	ck_assert_int_eq(total_of("c", "{k"), 0);
}

TEST(WITH_DAEMON, the_daemons_refusals_name_their_cause)
{
	AUTO(tally_map_channel_descriptor) huge = describe_channel("huge", PER_UID, UINT64_MAX);
	AUTO(tally_map_channel_descriptor) again = describe_channel("c", PER_UID, 1);

	REFUSED(tally_create_session(fixture.handle, "s", NULL), TALLY_ERR_EXISTS, "'s'");
	REFUSED(tally_session_add_map_channel(fixture.handle, "s", again), TALLY_ERR_EXISTS, "'c'");
	REFUSED(tally_session_add_map_channel(fixture.handle, "s", huge), TALLY_ERR_LIMIT, "key");
	REFUSED(tally_session_add_value(fixture.handle, "s", "typo", "k", 1), TALLY_ERR_NO_CHANNEL,
		"typo");
	REFUSED(tally_remove_trigger(fixture.handle, "typo"), TALLY_ERR_NO_TRIGGER, "typo");
	OK(tally_stop_session(fixture.handle, "s"));
	REFUSED(tally_session_add_value(fixture.handle, "s", "c", "k", 1), TALLY_ERR_STOPPED,
		"'s'");
}

/* On the wire an empty name means "all" or "invent one", so it must never get there. */
TEST(WITH_FOLDER, missing_empty_and_over_long_names_are_refused_before_any_request)
{
	AUTO(tally_map_channel_descriptor) nameless = describe_channel("", PER_UID, 1);
	struct tally_explanation_set *explanations;
	struct tally_session_info *info;
	char name[257] = "";

	memset(name, 'x', sizeof(name) - 1);
	REFUSED(tally_create_session(fixture.handle, "", NULL), TALLY_ERR_INVALID, "empty");
	REFUSED(tally_create_session(fixture.handle, name, NULL), TALLY_ERR_LIMIT, "limit is 255");
	REFUSED(tally_create_session(fixture.handle, name + 1, NULL), TALLY_ERR_NOT_CONNECTED, "");
	REFUSED(tally_get_session(fixture.handle, "", &info), TALLY_ERR_INVALID, "empty");
	REFUSED(tally_destroy_session(fixture.handle, NULL), TALLY_ERR_INVALID, "missing");
	REFUSED(tally_explain_triggers(fixture.handle, "", &explanations), TALLY_ERR_INVALID,
		"empty");
	REFUSED(tally_session_add_map_channel(fixture.handle, "s", nameless), TALLY_ERR_INVALID,
		"channel name is empty");
	REFUSED(tally_session_remove_map_channel(fixture.handle, "s", BAD_ENUM, "c"),
		TALLY_ERR_INVALID, "no channel type");
	ck_assert_int_eq(tally_start_session(NULL, "s"), TALLY_ERR_INVALID);
	FAILED(NULL, TALLY_ERR_INVALID, "handle is NULL");
}
