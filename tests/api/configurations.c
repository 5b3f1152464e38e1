#include <stdio.h>

#include "tests/api/fixture.h"

static struct tally_configuration *begin(const char *origin)
{
	return GET(struct tally_configuration *, tally_configuration_create, fixture.handle,
		   origin);
}

static void want_channel(struct tally_configuration *configuration, const char *session,
			 const char *name, uint64_t max_key_count)
{
	AUTO(tally_map_channel_descriptor)
	descriptor = describe_channel(name, PER_PID, max_key_count);

	OK(tally_configuration_add_channel(configuration, session, descriptor, "file:2"));
}

static void want_trigger(struct tally_configuration *configuration, const char *name,
			 const char *key)
{
	AUTO(tally_trigger) trigger = trigger_on_rule(user_rule("api:event"));
	AUTO(tally_action) action = increment("d", key);

	OK(tally_trigger_set_name(trigger, name));
	OK(tally_trigger_add_action(trigger, action));
	OK(tally_configuration_add_trigger(configuration, trigger, "file:3"));
}

/* The session "s" with the channel "d", and the triggers "one" and "two". */
static struct tally_configuration *usual(uint64_t max_key_count, const char *first_key)
{
	struct tally_configuration *configuration = begin("file");

	OK(tally_configuration_add_session(configuration, "s", true, "file:1"));
	want_channel(configuration, "s", "d", max_key_count);
	want_trigger(configuration, "one", first_key);
	want_trigger(configuration, "two", "b");
	return configuration;
}

/* Destroys the configuration. A change is one of +~->|^= for its type, and its name. */
static void apply(struct tally_configuration *configuration, unsigned int flags,
		  const char *expected)
{
	AUTO(tally_change_set) changes = NULL;
	char text[256] = "";

	OK(tally_apply_configuration(fixture.handle, configuration, flags, &changes));
	tally_configuration_destroy(configuration);
	for (size_t i = 0; i < tally_change_set_get_count(changes); i++) {
		const struct tally_change *change = tally_change_set_get_at_index(changes, i);

		sprintf(text + strlen(text), "%s%c%s", i ? " " : "",
			"+~->|^="[tally_change_get_type(change)], tally_change_get_name(change));
	}
	ck_assert_str_eq(text, expected);
}

static void assert_triggers_are(const char *expected)
{
	AUTO(tally_trigger_set) triggers = NULL;
	char text[256] = "";

	OK(tally_list_triggers(fixture.handle, &triggers));
	for (size_t i = 0; i < tally_trigger_set_get_count(triggers); i++)
		sprintf(text + strlen(text), "%s ",
			tally_trigger_get_name(tally_trigger_set_get_at_index(triggers, i)));
	ck_assert_str_eq(text, expected);
}

TEST(WITH_DAEMON, a_configuration_changes_only_what_differs)
{
	apply(usual(8, "a"), 0, "+d +one +two");
	emit(0, "");
	apply(usual(8, "a"), 0, "");
	apply(usual(8, "z"), 0, "~one");
	emit(0, "");
	assert_triggers_are("one two ");
	ck_assert_int_eq(total_of("d", "a"), 1);
	ck_assert_int_eq(total_of("d", "z"), 1);
	ck_assert_int_eq(total_of("d", "b"), 2);
	apply(usual(9, "z"), 0, "~d");
	emit(0, "");
	ck_assert_int_eq(total_of("d", "b"), 1);
}

TEST(WITH_DAEMON, a_dry_run_reports_and_changes_nothing)
{
	apply(usual(8, "a"), 0, "+d +one +two");
	emit(0, "");
	apply(usual(9, "z"), TALLY_APPLY_DRY_RUN, "~d ~one");
	apply(begin("file"), TALLY_APPLY_DRY_RUN, "-one -two -c -d -s");
	emit(0, "");
	assert_triggers_are("one two ");
	ck_assert_int_eq(total_of("d", "a"), 2);
}

TEST(WITH_DAEMON, a_refusal_names_its_place_and_undoes_everything)
{
	AUTO(tally_configuration) bad = usual(9, "z");
	AUTO(tally_configuration) twice = usual(8, "a");

	apply(usual(8, "a"), 0, "+d +one +two");
	emit(0, "");
	OK(tally_configuration_add_session(bad, "new", true, NULL));
	want_channel(bad, "new", "huge", UINT32_MAX);
	REFUSED(tally_apply_configuration(fixture.handle, bad, 0, NULL), TALLY_ERR_LIMIT,
		"file:2: a maximum key count");
	want_trigger(twice, "one", "a");
	REFUSED(tally_apply_configuration(fixture.handle, twice, 0, NULL), TALLY_ERR_EXISTS,
		"file:3: the configuration has the trigger 'one' twice");
	ck_assert_int_eq(tally_start_session(fixture.handle, "new"), TALLY_ERR_NO_SESSION);
	assert_triggers_are("one two ");
	ck_assert_int_eq(total_of("d", "a"), 1);
}

TEST(WITH_DAEMON, only_what_has_one_of_its_origins_is_removed)
{
	struct tally_configuration *other = begin("other");
	struct tally_configuration *both = begin("file");

	count(increment("c", "by hand"));
	apply(usual(8, "a"), 0, "+d +one +two");
	OK(tally_configuration_add_session(other, "t", true, NULL));
	want_trigger(other, "three", "c");
	apply(other, 0, "+t >t +three");
	OK(tally_configuration_add_session(both, "s", false, NULL));
	OK(tally_configuration_add_origin(both, "other"));
	want_trigger(both, "two", "b");
	apply(both, 0, "|s =two -one -three -d -t");
	assert_triggers_are("trigger0 two ");
	apply(begin("other"), 0, "-two");
}

static uint64_t figure(enum tally_health_figure which)
{
	AUTO(tally_health) health = GET(struct tally_health *, tally_get_health, fixture.handle);
	uint64_t value = 0;

	ck_assert(!tally_health_get(health, BAD_ENUM, &value));
	ck_assert(tally_health_get(health, which, &value));
	return value;
}

TEST(WITH_DAEMON, health_follows_the_daemon)
{
	ck_assert_uint_eq(figure(TALLY_HEALTH_PROCESSES), 0);
	ck_assert_uint_eq(figure(TALLY_HEALTH_SEGMENT_BYTES), 0);
	apply(usual(8, "a"), 0, "+d +one +two");
	emit(0, "");
	ck_assert_uint_gt(figure(TALLY_HEALTH_START_TIME), 0);
	ck_assert_uint_eq(figure(TALLY_HEALTH_CONSUMER_UP), 1);
	ck_assert_uint_eq(figure(TALLY_HEALTH_CONSUMER_RESTARTS), 0);
	ck_assert_uint_eq(figure(TALLY_HEALTH_PROCESSES), 1);
	ck_assert_uint_eq(figure(TALLY_HEALTH_SESSIONS), 1);
	ck_assert_uint_eq(figure(TALLY_HEALTH_CHANNELS), 2);
	ck_assert_uint_eq(figure(TALLY_HEALTH_TRIGGERS), 2);
	ck_assert_uint_gt(figure(TALLY_HEALTH_SEGMENT_BYTES), 0);
}
