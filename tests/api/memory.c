/*
 * Makes each allocation of each call fail in turn. The linker routes the library's allocations
 * here, and ASan reports whatever a failing call leaks.
 */
#include <errno.h>

#include "tests/api/fixture.h"

/* 0 while nothing is to fail. */
static long allocations_until_failure;

static bool is_starved(void)
{
	if (!allocations_until_failure || --allocations_until_failure)
		return false;
	errno = ENOMEM;
	return true;
}

#define WRAP(name, parameters, arguments)                             \
	void *__real_##name parameters;                               \
	void *__wrap_##name parameters;                               \
	void *__wrap_##name parameters                                \
	{                                                             \
		return is_starved() ? NULL : __real_##name arguments; \
	}

WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
WRAP(strdup, (const char *text), (text))
WRAP(strndup, (const char *text, size_t size), (text, size))

/* Clears the way for one try. A starved call may drop the connection, whose return would count. */
static void arm(long allocation)
{
	if (tally_get_daemon_release(fixture.handle))
		OK(tally_connect(fixture.handle));
	/* Another code, so that a call that records nothing is noticed. */
	tally_set_timeout(fixture.handle, 0);
	tally_close(NULL);
	allocations_until_failure = allocation;
}

/* Whether the call got all that it asked for, and so has to have succeeded. */
static bool disarm(int result, const struct tally *handle, const char *call, long allocation)
{
	bool fed = allocations_until_failure > 0;

	allocations_until_failure = 0;
	ck_assert_msg(fed ? !result && allocation > 1
			  : result && tally_errno(handle) == TALLY_ERR_NO_MEMORY,
		      "%s gave %d at allocation %ld: %s", call, result, allocation,
		      tally_errmsg(handle, tally_errno(handle)));
	return fed;
}

/* Runs @prepare and @call, which gives 0 on success, until that has no allocation left to fail. */
#define STARVE_ON(handle, prepare, call)                     \
	for (long allocation = 1;; allocation++) {           \
		(void)(prepare);                             \
		arm(allocation);                             \
		if (disarm(call, handle, #call, allocation)) \
			break;                               \
	}
#define STARVE_AFTER(prepare, call) STARVE_ON(fixture.handle, prepare, call)
#define STARVE(call) STARVE_AFTER(0, call)

static int open_and_close(const struct tally_vector *vector, const char *arg)
{
	int error = 0;
	AUTO(tally) handle = tally_vopen(TALLY_VERSION, 0, &error, vector, (void *)arg);

	return handle ? 0 : error;
}

static void starve_reads(void)
{
	AUTO(tally_session_info_set) sessions = NULL;
	AUTO(tally_session_info) session = NULL;
	AUTO(tally_map_channel_set) channels = NULL;
	AUTO(tally_map_channel) channel = NULL;
	AUTO(tally_map_key_set) keys = NULL;
	AUTO(tally_map_group_set) groups = NULL;
	AUTO(tally_map_group_set) users = NULL;
	AUTO(tally_map_group) shared = NULL;
	AUTO(tally_map_values_set) values = NULL;
	AUTO(tally_map_drop_set) drops = NULL;
	AUTO(tally_snapshot) whole = NULL;
	AUTO(tally_snapshot) part = NULL;

	STARVE(tally_list_sessions(fixture.handle, &sessions));
	STARVE(tally_get_session(fixture.handle, "s", &session));
	STARVE(tally_session_list_map_channels(fixture.handle, "s", USER, &channels));
	STARVE(tally_session_get_map_channel_by_name(fixture.handle, "s", USER, "c", &channel));
	STARVE(tally_map_channel_get_keys(channel, &keys));
	STARVE(tally_map_channel_get_groups(channel, &groups));
	STARVE(tally_map_channel_user_get_group_by_uid(channel, geteuid(), &users));
	STARVE(tally_map_channel_get_shared_group(channel, &shared));
	STARVE(tally_map_group_get_values(shared, &values));
	STARVE(tally_map_channel_get_drops(channel, &drops));
	STARVE(tally_take_snapshot(fixture.handle, "s", 0, &whole));
	STARVE(tally_take_channel_snapshot(channel, 0, &part));
	STARVE(tally_snapshot_save(whole, fixture.file));
}

TEST(WITH_DAEMON, reading_from_the_daemon_survives_every_failed_allocation)
{
	OK(tally_session_remove_map_channel(fixture.handle, "s", USER, "c"));
	add_channel("c", PER_UID, 8);
	count(increment("c", "k"));
	emit(0, "");
	STARVE_ON(NULL, 0, open_and_close(NULL, NULL));
	starve_reads();
}

TEST(WITH_FOLDER, reading_from_a_file_survives_every_failed_allocation)
{
	STARVE_ON(NULL, 0, open_and_close(tally_file_vector(), TEST_DATA "/snapshot-v1.tally"));
	open_vector(tally_file_vector(), TEST_DATA "/snapshot-v1.tally");
	starve_reads();
}

TEST(WITH_DAEMON, changing_sessions_survives_every_failed_allocation)
{
	AUTO(tally_map_channel_descriptor) descriptor = describe_channel("d", PER_UID, 8);
	AUTO(tally_session_info) session = NULL;
	AUTO(tally_map_channel) channel = NULL;
	AUTO(tally_snapshot) snapshot = NULL;
	struct tally *handle = fixture.handle;

	STARVE_AFTER(tally_destroy_session(handle, "t"),
		     tally_create_session(handle, "t", &session));
	STARVE_AFTER(tally_session_remove_map_channel(handle, "t", USER, "d"),
		     tally_session_create_map_channel(handle, "t", descriptor, &channel));
	STARVE(tally_start_session(handle, "t"));
	STARVE(tally_session_add_value(handle, "t", "d", "k", 1));
	STARVE(tally_take_channel_snapshot(channel, TALLY_SNAPSHOT_RESET, &snapshot));
}

TEST(WITH_FOLDER, a_descriptor_survives_every_failed_allocation)
{
	AUTO(tally_map_channel_descriptor) descriptor = describe_channel("old", PER_UID, 8);

	allocations_until_failure = 1;
	ck_assert_ptr_null(tally_map_channel_descriptor_kernel_string_key_scalar_value_create(0));
	allocations_until_failure = 1;
	ck_assert_int_ne(tally_map_channel_descriptor_set_name(descriptor, "new"), 0);
	ck_assert_str_eq(GET(const char *, tally_map_channel_descriptor_get_name, descriptor),
			 "old");
}

TEST(WITH_DAEMON, triggers_survive_every_failed_allocation)
{
	AUTO(tally_event_rule) rule = NULL;
	AUTO(tally_condition) condition = NULL;
	AUTO(tally_action) action = NULL;
	AUTO(tally_trigger) trigger = NULL;
	AUTO(tally_explanation) explanation = NULL;
	AUTO(tally_trigger_set) triggers = NULL;
	AUTO(tally_explanation_set) explanations = NULL;
	AUTO(tally_event_info_set) events = NULL;
	struct tally *handle = fixture.handle;

	STARVE(tally_event_rule_create(handle, TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT, "api:*",
				       &rule));
	STARVE(tally_event_rule_add_exclusion(rule, "api:other"));
	STARVE(tally_event_rule_set_filter(rule, "n > 0 && word == \"w*\""));
	STARVE(tally_condition_create_event_rule_matches(handle, rule, &condition));
	STARVE(tally_action_create_increment_map_value(handle, "s", USER, "c", "k", &action));
	STARVE(tally_action_add_by_field(action, "word"));
	STARVE(tally_action_set_amount(action, 2));
	STARVE(tally_action_set_amount_field(action, "n"));
	STARVE(tally_action_set_histogram(action, "n", (int64_t[]){ 1, 2 }, 2));
	STARVE(tally_trigger_create(handle, condition, &trigger));
	STARVE(tally_trigger_set_name(trigger, "t"));
	STARVE(tally_trigger_add_action(trigger, action));
	STARVE_AFTER(tally_remove_trigger(handle, "t"),
		     tally_add_trigger(handle, trigger, &explanation));
	emit(5, "w");
	STARVE(tally_list_triggers(handle, &triggers));
	STARVE(tally_explain_triggers(handle, NULL, &explanations));
	STARVE(tally_list_events(handle, &events));

	/* No failed setter has left anything behind. */
	ck_assert_uint_eq(tally_event_rule_get_exclusion_count(rule), 1);
	ck_assert_uint_eq(tally_trigger_get_action_count(trigger), 1);
	ck_assert_int_eq(total_of("c", "k{word=\"w\"}[sum]"), 5);
}

static int subscribe_anew_and_fire(struct tally_subscription **subscription)
{
	tally_subscription_destroy(*subscription);
	OK(tally_subscribe(fixture.handle, NULL, 0, subscription));
	OK(tally_stop_session(fixture.handle, "s"));
	return tally_start_session(fixture.handle, "s");
}

TEST(WITH_DAEMON, notifications_survive_every_failed_allocation)
{
	AUTO(tally_subscription) subscription = NULL;
	AUTO(tally_notification) notification = NULL;
	struct tally_condition *condition;
	struct tally_action *action;

	STARVE(tally_condition_create_session_started(fixture.handle, "s", &condition));
	STARVE(tally_action_create_notify(fixture.handle, &action));
	install("t", trigger_on(condition), action);
	STARVE(tally_subscribe(fixture.handle, NULL, 0, &subscription));
	STARVE_ON(NULL, subscribe_anew_and_fire(&subscription),
		  tally_subscription_next(subscription, PATIENCE_MS, &notification));
}

TEST(WITH_DAEMON, configurations_and_health_survive_any_failed_allocation)
{
	AUTO(tally_map_channel_descriptor) descriptor = describe_channel("d", PER_PID, 8);
	AUTO(tally_trigger) trigger = trigger_on_rule(user_rule("api:event"));
	AUTO(tally_action) action = increment("d", "k");
	AUTO(tally_configuration) configuration = NULL;
	AUTO(tally_change_set) changes = NULL;
	AUTO(tally_health) health = NULL;

	OK(tally_trigger_set_name(trigger, "t"));
	OK(tally_trigger_add_action(trigger, action));
	STARVE(tally_configuration_create(fixture.handle, "file", &configuration));
	STARVE(tally_configuration_add_origin(configuration, "other"));
	STARVE(tally_configuration_add_session(configuration, "s", true, "file:1"));
	STARVE(tally_configuration_add_channel(configuration, "s", descriptor, "file:2"));
	STARVE(tally_configuration_add_trigger(configuration, trigger, "file:3"));
	STARVE(tally_apply_configuration(fixture.handle, configuration, TALLY_APPLY_DRY_RUN,
					 &changes));
	STARVE(tally_get_health(fixture.handle, &health));
	ck_assert_uint_eq(tally_change_set_get_count(changes), 2);
}
