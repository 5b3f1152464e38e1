#include "tests/bench/rig.h"

#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tally/ctl.h>
#include <unistd.h>

#define SESSION "bench"

#define MUST(call)                                                                 \
	do {                                                                       \
		if (call)                                                          \
			errx(EXIT_FAILURE, "%s: %s", #call,                        \
			     tally_errmsg(rig->handle, tally_errno(rig->handle))); \
	} while (0)

void rig_prepare(struct rig *rig)
{
	*rig = (struct rig){ .directory = "/tmp/tally-bench-XXXXXX" };
	if (!mkdtemp(rig->directory) || setenv("TALLY_RUNDIR", rig->directory, 1) < 0)
		err(EXIT_FAILURE, "cannot make a run directory");
}

static void start_daemon(struct rig *rig)
{
	char *arguments[] = { "tally-sessiond", "--ephemeral", "--ready-fd=1", NULL };
	posix_spawn_file_actions_t files;
	int lifeline[2];
	int ready[2];
	char newline;

	if (pipe2(lifeline, O_CLOEXEC) < 0 || pipe2(ready, O_CLOEXEC) < 0)
		err(EXIT_FAILURE, "cannot make a pipe");
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, lifeline[0], STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&files, ready[1], STDOUT_FILENO);
	if (posix_spawnp(&rig->daemon, arguments[0], &files, NULL, arguments, environ))
		errx(EXIT_FAILURE, "tally-sessiond is not on PATH; use ./dev bench");
	posix_spawn_file_actions_destroy(&files);
	close(lifeline[0]);
	close(ready[1]);
	if (read(ready[0], &newline, 1) != 1)
		errx(EXIT_FAILURE, "the daemon did not start");
	close(ready[0]);
	rig->lifeline = lifeline[1];
}

static void add_channel(const struct rig *rig, const char *name)
{
	struct tally_map_channel_descriptor *descriptor =
		tally_map_channel_descriptor_user_string_key_scalar_value_create(
			TALLY_MAP_VALUE_TYPE_SIGNED_INT_MAX,
			TALLY_MAP_CHANNEL_BUFFER_OWNERSHIP_PER_UID);

	MUST(tally_map_channel_descriptor_set_name(descriptor, name));
	MUST(tally_session_add_map_channel(rig->handle, SESSION, descriptor));
	tally_map_channel_descriptor_destroy(descriptor);
}

static void add_trigger(const struct rig *rig, const struct work *work)
{
	struct tally_event_rule *rule;
	struct tally_condition *condition;
	struct tally_action *action;
	struct tally_trigger *trigger;
	char event[64];

	snprintf(event, sizeof(event), "bench:%s", work->name);
	MUST(tally_event_rule_create(rig->handle, TALLY_EVENT_RULE_TYPE_USER_TRACEPOINT, event,
				     &rule));
	MUST(work->filter && tally_event_rule_set_filter(rule, work->filter));
	MUST(tally_condition_create_event_rule_matches(rig->handle, rule, &condition));
	MUST(tally_action_create_increment_map_value(
		rig->handle, SESSION, TALLY_MAP_CHANNEL_TYPE_USER, work->name, "events", &action));
	MUST(work->by && tally_action_add_by_field(action, work->by));
	MUST(work->histogram && tally_action_set_histogram(action, work->histogram, NULL, 0));
	MUST(tally_trigger_create(rig->handle, condition, &trigger));
	MUST(tally_trigger_add_action(trigger, action));
	MUST(tally_add_trigger(rig->handle, trigger, NULL));
	tally_trigger_destroy(trigger);
	tally_action_destroy(action);
	tally_condition_destroy(condition);
	tally_event_rule_destroy(rule);
}

void rig_start(struct rig *rig)
{
	int error;

	start_daemon(rig);
	rig->handle = tally_open(TALLY_VERSION, 0, &error);
	if (!rig->handle)
		errx(EXIT_FAILURE, "%s", tally_errmsg(NULL, error));
	MUST(tally_create_session(rig->handle, SESSION, NULL));
	for (size_t i = 0; i < work_count; i++) {
		if (works[i].name) {
			add_channel(rig, works[i].name);
			add_trigger(rig, &works[i]);
		}
	}
	MUST(tally_start_session(rig->handle, SESSION));
}

void rig_stop(struct rig *rig)
{
	tally_close(rig->handle);
	close(rig->lifeline);
	waitpid(rig->daemon, NULL, 0);
}

/* Of a histogram, only the buckets. */
static int64_t group_total(const struct rig *rig, const struct tally_map_group *group,
			   const struct tally_map_key_set *keys)
{
	struct tally_map_values_set *values;
	int64_t total = 0;
	uint64_t count;

	MUST(tally_map_group_get_values(group, &values));
	MUST(tally_map_values_set_get_entry_count(values, &count));
	for (uint64_t i = 0; i < count; i++) {
		const struct tally_map_key *key;
		enum tally_map_key_kind kind;
		uint64_t index;
		unsigned int cpu;
		int64_t value;
		bool overflow;

		MUST(tally_map_values_set_get_entry_at_index(values, i, &index, &cpu, &value,
							     &overflow));
		MUST(tally_map_key_set_get_at_index(keys, index, &key));
		MUST(tally_map_key_get_kind(key, &kind));
		if (kind == TALLY_MAP_KEY_KIND_COUNTER ||
		    kind == TALLY_MAP_KEY_KIND_HISTOGRAM_BUCKET)
			total += value;
	}
	tally_map_values_set_destroy(values);
	return total;
}

int64_t rig_total(const struct rig *rig, const struct work *work)
{
	struct tally_map_channel *channel;
	struct tally_map_key_set *keys;
	struct tally_map_group_set *groups;
	const struct tally_map_group *group;
	int64_t total = 0;

	MUST(tally_session_get_map_channel_by_name(
		rig->handle, SESSION, TALLY_MAP_CHANNEL_TYPE_USER, work->name, &channel));
	MUST(tally_map_channel_get_keys(channel, &keys));
	MUST(tally_map_channel_get_groups(channel, &groups));
	for (uint64_t i = 0; !tally_map_group_set_get_at_index(groups, i, &group); i++)
		total += group_total(rig, group, keys);
	tally_map_group_set_destroy(groups);
	tally_map_key_set_destroy(keys);
	tally_map_channel_destroy(channel);
	return total;
}
