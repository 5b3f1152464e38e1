#include "tests/api/fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <tally/event.h>

struct fixture fixture;

void expect_ok(int result, const char *call, const char *file, int line)
{
	if (result)
		ck_abort_msg("%s:%d: %s gave %d; the last failure: %s", file, line, call, result,
			     tally_errmsg(fixture.handle, tally_errno(fixture.handle)));
}

void set_up_folder(void)
{
	char state[PATH_MAX];

	snprintf(fixture.folder, sizeof(fixture.folder), "%s/XXXXXX", fixture.root);
	ck_assert_ptr_nonnull(mkdtemp(fixture.folder));
	snprintf(fixture.rundir, sizeof(fixture.rundir), "%s/run", fixture.folder);
	snprintf(fixture.file, sizeof(fixture.file), "%s/file", fixture.folder);
	snprintf(state, sizeof(state), "%s/state", fixture.folder);
	OK(setenv("TALLY_RUNDIR", fixture.rundir, 1));
	OK(setenv("TALLY_STATEDIR", state, 1));
	/* So that a busy machine turns no event into a drop. */
	OK(setenv("TALLY_ATTACH_TIMEOUT_MS", "120000", 1));
	/* The default, whatever was inherited: a SIGPIPE has to fail the test. */
	signal(SIGPIPE, SIG_DFL);
	fixture.handle = tally_open(TALLY_VERSION, TALLY_O_NODEV, NULL);
	ck_assert_ptr_nonnull(fixture.handle);
}

void create_usual_session(void)
{
	OK(tally_create_session(fixture.handle, "s", NULL));
	add_channel("c", PER_PID, 4096);
	OK(tally_start_session(fixture.handle, "s"));
}

void set_up_daemon(void)
{
	set_up_folder();
	start_daemon(NULL);
	OK(tally_connect(fixture.handle));
	create_usual_session();
}

void tear_down(void)
{
	tally_close(TAKE(fixture.handle));
	if (fixture.daemon)
		stop_daemon();
}

void start_daemon(const char *option)
{
	char ready_option[32];
	char newline;
	int ready[2];

	OK(pipe2(ready, O_CLOEXEC));
	snprintf(ready_option, sizeof(ready_option), "--ready-fd=%d", ready[1]);
	fixture.daemon = fork();
	if (fixture.daemon == 0) {
		fcntl(ready[1], F_SETFD, 0);
		/* Nothing but the build is on this PATH, so no installed consumer is found. */
		setenv("PATH", TEST_BUILD "/consumerd", 1);
		execl(TEST_BUILD "/sessiond/tally-sessiond", "tally-sessiond", ready_option, option,
		      NULL);
		_exit(127);
	}
	ck_assert_int_gt(fixture.daemon, 0);
	close(ready[1]);
	ck_assert_int_eq(read(ready[0], &newline, 1), 1);
	close(ready[0]);
}

void stop_daemon(void)
{
	int status;

	ck_assert_int_gt(fixture.daemon, 0);
	OK(kill(fixture.daemon, SIGTERM));
	ck_assert_int_eq(waitpid(fixture.daemon, &status, 0), fixture.daemon);
	ck_assert_int_eq(status, 0);
	fixture.daemon = 0;
}

void reopen(int flags)
{
	tally_close(fixture.handle);
	fixture.handle = tally_open(TALLY_VERSION, flags, NULL);
	ck_assert_ptr_nonnull(fixture.handle);
}

void open_vector(const struct tally_vector *vector, const void *arg)
{
	tally_close(fixture.handle);
	fixture.handle = tally_vopen(TALLY_VERSION, 0, NULL, vector, (void *)arg);
	ck_assert_msg(fixture.handle, "%s", tally_errmsg(NULL, tally_errno(NULL)));
}

void open_fails(const struct tally_vector *vector, const void *arg, int code, const char *words)
{
	int error = 0;

	ck_assert_ptr_null(tally_vopen(TALLY_VERSION, 0, &error, vector, (void *)arg));
	FAILED(NULL, code, words);
	ck_assert_int_eq(error, code);
}

struct tally_map_channel_descriptor *
describe_channel(const char *name, enum tally_map_channel_buffer_ownership ownership,
		 uint64_t max_key_count)
{
	struct tally_map_channel_descriptor *descriptor =
		tally_map_channel_descriptor_user_string_key_scalar_value_create(
			TALLY_MAP_VALUE_TYPE_SIGNED_INT_MAX, ownership);

	if (name)
		OK(tally_map_channel_descriptor_set_name(descriptor, name));
	OK(tally_map_channel_descriptor_set_max_key_count(descriptor, max_key_count));
	return descriptor;
}

void add_channel(const char *name, enum tally_map_channel_buffer_ownership ownership,
		 uint64_t max_key_count)
{
	AUTO(tally_map_channel_descriptor)
	descriptor = describe_channel(name, ownership, max_key_count);

	OK(tally_session_add_map_channel(fixture.handle, "s", descriptor));
}

struct tally_map_channel *get_channel(const char *name)
{
	return GET(struct tally_map_channel *, tally_session_get_map_channel_by_name,
		   fixture.handle, "s", USER, name);
}

struct tally_action *increment(const char *channel, const char *key)
{
	return GET(struct tally_action *, tally_action_create_increment_map_value, fixture.handle,
		   "s", USER, channel, key);
}

struct tally_event_rule *user_rule(const char *glob)
{
	return GET(struct tally_event_rule *, tally_event_rule_create, fixture.handle,
		   TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT, glob);
}

struct tally_trigger *trigger_on(struct tally_condition *condition)
{
	struct tally_trigger *trigger =
		GET(struct tally_trigger *, tally_trigger_create, fixture.handle, condition);

	tally_condition_destroy(condition);
	return trigger;
}

struct tally_trigger *trigger_on_rule(struct tally_event_rule *rule)
{
	struct tally_condition *condition =
		GET(struct tally_condition *, tally_condition_create_event_rule_matches,
		    fixture.handle, rule);

	tally_event_rule_destroy(rule);
	return trigger_on(condition);
}

void install(const char *name, struct tally_trigger *trigger, struct tally_action *action)
{
	if (name)
		OK(tally_trigger_set_name(trigger, name));
	OK(tally_trigger_add_action(trigger, action));
	OK(tally_add_trigger(fixture.handle, trigger, NULL));
	tally_trigger_destroy(trigger);
	tally_action_destroy(action);
}

void count(struct tally_action *action)
{
	install(NULL, trigger_on_rule(user_rule("api:event")), action);
}

void emit(int64_t n, const char *word)
{
	TALLY_EVENT_AT(TALLY_LEVEL_INFO, api, event, TALLY_INT(n, n), TALLY_STR(word, word));
}

const struct tally_map_channel *channel_of(const struct tally_snapshot *snapshot, size_t index)
{
	return tally_session_info_get_channel_at_index(tally_snapshot_get_session(snapshot), index);
}

const struct tally_map_key *key_in(const struct tally_map_key_set *keys, const char *string)
{
	return GET(const struct tally_map_key *, tally_map_key_set_string_get_key_by_string, keys,
		   string);
}

const struct tally_map_group *group_at(const struct tally_map_group_set *groups, uint64_t index)
{
	return GET(const struct tally_map_group *, tally_map_group_set_get_at_index, groups, index);
}

int64_t total_in(const struct tally_map_channel *channel, const char *key)
{
	AUTO(tally_map_key_set) keys = NULL;
	AUTO(tally_map_group_set) groups = NULL;
	int64_t sum = 0;

	OK(tally_map_channel_get_keys(channel, &keys));
	OK(tally_map_channel_get_groups(channel, &groups));

	uint64_t index = GET(uint64_t, tally_map_key_get_index, key_in(keys, key));

	for (uint64_t i = 0; i < GET(uint64_t, tally_map_group_set_get_count, groups); i++) {
		AUTO(tally_map_values_set) values = NULL;
		int64_t total;

		OK(tally_map_group_get_values(group_at(groups, i), &values));
		OK(tally_map_values_set_get_total(values, index, &total, NULL));
		sum += total;
	}
	return sum;
}

int64_t total_of(const char *channel, const char *key)
{
	AUTO(tally_map_channel) found = get_channel(channel);

	return total_in(found, key);
}
