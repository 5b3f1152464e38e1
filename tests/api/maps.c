#include <stdio.h>
#include <sys/wait.h>

#include "tests/api/peer.h"

#define INVALID(call) ck_assert_int_eq(call, -1)

/* An accessor gives @expected, and refuses NULL for its object and for its output. */
#define GIVES(type, getter, object, expected)                          \
	do {                                                           \
		type unused;                                           \
		ck_assert_int_eq(GET(type, getter, object), expected); \
		INVALID(getter(NULL, &unused));                        \
		INVALID(getter(object, NULL));                         \
	} while (0)

TEST(WITH_FOLDER, a_descriptor_has_the_documented_defaults)
{
	AUTO(tally_map_channel_descriptor)
	d = tally_map_channel_descriptor_user_string_key_scalar_value_create(
		TALLY_MAP_VALUE_TYPE_SIGNED_INT_64, PER_PID);
	const char *name;

	ck_assert_int_eq(tally_map_channel_descriptor_get_name(d, &name),
			 TALLY_MAP_CHANNEL_DESCRIPTOR_STATUS_UNSET);
	GIVES(enum tally_map_channel_type, tally_map_channel_descriptor_get_type, d, USER);
	GIVES(enum tally_map_value_type, tally_map_channel_descriptor_get_value_type, d,
	      TALLY_MAP_VALUE_TYPE_SIGNED_INT_64);
	GIVES(uint64_t, tally_map_channel_descriptor_get_max_key_count, d, 4096);
	GIVES(enum tally_map_channel_update_policy, tally_map_channel_descriptor_get_update_policy,
	      d, TALLY_MAP_CHANNEL_UPDATE_POLICY_PER_EVENT);
	GIVES(enum tally_map_channel_buffer_ownership,
	      tally_map_channel_descriptor_user_get_buffer_ownership, d, PER_PID);
	GIVES(enum tally_map_channel_dead_group_policy,
	      tally_map_channel_descriptor_user_get_dead_group_policy, d,
	      TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_SUM_INTO_SHARED);
}

TEST(WITH_FOLDER, a_descriptor_refuses_what_does_not_apply_to_it)
{
	AUTO(tally_map_channel_descriptor)
	kernel = tally_map_channel_descriptor_kernel_string_key_scalar_value_create(0);
	AUTO(tally_map_channel_descriptor) per_uid = describe_channel("c", PER_UID, 1);
	AUTO(tally_map_channel_descriptor) per_pid = describe_channel("c", PER_PID, 1);
	enum tally_map_channel_buffer_ownership ownership;
	enum tally_map_channel_dead_group_policy policy;

	ck_assert_ptr_null(
		tally_map_channel_descriptor_kernel_string_key_scalar_value_create(BAD_ENUM));
	ck_assert_ptr_null(
		tally_map_channel_descriptor_user_string_key_scalar_value_create(0, BAD_ENUM));
	INVALID(tally_map_channel_descriptor_user_get_buffer_ownership(kernel, &ownership));
	INVALID(tally_map_channel_descriptor_user_get_dead_group_policy(per_uid, &policy));
	INVALID(tally_map_channel_descriptor_user_set_dead_group_policy(per_uid, 0));
	INVALID(tally_map_channel_descriptor_user_set_dead_group_policy(per_pid, BAD_ENUM));
	INVALID(tally_map_channel_descriptor_set_update_policy(per_pid, BAD_ENUM));
	INVALID(tally_map_channel_descriptor_set_max_key_count(per_pid, 0));
	INVALID(tally_map_channel_descriptor_set_name(per_pid, NULL));
	ck_assert_str_eq(GET(const char *, tally_map_channel_descriptor_get_name, per_pid), "c");
}

TEST(WITH_DAEMON, a_channel_has_its_descriptors_properties_and_an_invented_name)
{
	AUTO(tally_map_channel_descriptor) d = describe_channel(NULL, PER_PID, 7);
	AUTO(tally_map_channel) channel = NULL;

	OK(tally_map_channel_descriptor_set_update_policy(
		d, TALLY_MAP_CHANNEL_UPDATE_POLICY_PER_RULE_MATCH));
	OK(tally_map_channel_descriptor_user_set_dead_group_policy(
		d, TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_DROP));
	OK(tally_session_create_map_channel(fixture.handle, "s", d, &channel));

	AUTO(tally_map_channel)
	found = get_channel(GET(const char *, tally_map_channel_get_name, channel));
	uint64_t id = GET(uint64_t, tally_map_channel_get_id, found);

	GIVES(uint64_t, tally_map_channel_get_id, channel, id);
	GIVES(enum tally_map_channel_type, tally_map_channel_get_type, channel, USER);
	GIVES(enum tally_map_value_type, tally_map_channel_get_value_type, channel,
	      TALLY_MAP_VALUE_TYPE_SIGNED_INT_MAX);
	GIVES(uint64_t, tally_map_channel_get_max_key_count, channel, 7);
	GIVES(enum tally_map_channel_update_policy, tally_map_channel_get_update_policy, channel,
	      TALLY_MAP_CHANNEL_UPDATE_POLICY_PER_RULE_MATCH);
	GIVES(enum tally_map_channel_buffer_ownership, tally_map_channel_user_get_buffer_ownership,
	      channel, PER_PID);
	GIVES(enum tally_map_channel_dead_group_policy,
	      tally_map_channel_user_get_dead_group_policy, channel,
	      TALLY_MAP_CHANNEL_DEAD_GROUP_POLICY_DROP);
}

TEST(WITH_DAEMON, a_kernel_channel_is_apart_from_a_user_channel_of_its_name)
{
	AUTO(tally_map_channel_descriptor)
	d = tally_map_channel_descriptor_kernel_string_key_scalar_value_create(
		TALLY_MAP_VALUE_TYPE_SIGNED_INT_MAX);
	AUTO(tally_map_channel_set) channels = NULL;
	AUTO(tally_map_group_set) groups = NULL;
	const struct tally_map_channel *channel;
	struct tally_map_channel *removed;
	struct tally_map_group *shared;
	uint64_t owner;

	OK(tally_map_channel_descriptor_set_name(d, "c"));
	OK(tally_session_add_map_channel(fixture.handle, "s", d));
	OK(tally_session_list_map_channels(fixture.handle, "s", KERNEL, &channels));
	GIVES(uint64_t, tally_map_channel_set_get_count, channels, 1);
	INVALID(tally_map_channel_set_get_at_index(channels, 1, &channel));
	OK(tally_map_channel_set_get_at_index(channels, 0, &channel));
	INVALID(tally_map_channel_get_shared_group(channel, &shared));
	INVALID(tally_map_channel_user_get_group_by_uid(channel, 0, &groups));
	OK(tally_map_channel_get_groups(channel, &groups));
	GIVES(uint64_t, tally_map_group_set_get_count, groups, 1);
	GIVES(enum tally_map_group_type, tally_map_group_get_type, group_at(groups, 0),
	      TALLY_MAP_GROUP_TYPE_KERNEL_GLOBAL);
	INVALID(tally_map_group_user_get_owner_id(group_at(groups, 0), &owner));

	OK(tally_session_remove_map_channel(fixture.handle, "s", KERNEL, "c"));
	REFUSED(tally_session_get_map_channel_by_name(fixture.handle, "s", KERNEL, "c", &removed),
		TALLY_ERR_NO_CHANNEL, "no kernel channel 'c'");
	tally_map_channel_destroy(get_channel("c"));
}

TEST(WITH_DAEMON, groups_are_found_by_their_owner)
{
	AUTO(tally_map_group_set) mine = NULL;
	AUTO(tally_map_group_set) users = NULL;
	AUTO(tally_map_group_set) nobodys = NULL;

	add_channel("u", PER_UID, 8);
	count(increment("c", "k"));
	count(increment("u", "k"));
	emit(0, "");

	AUTO(tally_map_channel) per_pid = get_channel("c");
	AUTO(tally_map_channel) per_uid = get_channel("u");
	AUTO(tally_session_info) session = NULL;

	INVALID(tally_map_channel_user_get_group_by_uid(per_pid, getuid(), &users));
	INVALID(tally_map_channel_user_get_group_by_pid(per_uid, getpid(), &mine));
	OK(tally_map_channel_user_get_group_by_pid(per_pid, -1, &nobodys));
	GIVES(uint64_t, tally_map_group_set_get_count, nobodys, 0);
	OK(tally_map_channel_user_get_group_by_pid(per_pid, getpid(), &mine));
	GIVES(uint64_t, tally_map_group_set_get_count, mine, 1);
	GIVES(uint64_t, tally_map_group_user_get_owner_id, group_at(mine, 0), getpid());
	ck_assert_str_eq(GET(const char *, tally_map_group_user_get_owner_name, group_at(mine, 0)),
			 "api");
	OK(tally_map_channel_user_get_group_by_uid(per_uid, geteuid(), &users));
	OK(tally_get_session(fixture.handle, "s", &session));
	ck_assert_str_eq(GET(const char *, tally_map_group_user_get_owner_name, group_at(users, 0)),
			 tally_session_info_get_owner_name(session));
}

TEST(WITH_DAEMON, a_group_is_sampled_anew_at_each_call)
{
	AUTO(tally_map_channel) channel = get_channel("c");
	AUTO(tally_map_group) shared = NULL;
	const struct tally_map_values *map;
	unsigned int cpu;

	OK(tally_map_channel_get_shared_group(channel, &shared));
	for (int i = 1; i <= 2; i++) {
		AUTO(tally_map_values_set) values = NULL;

		OK(tally_session_add_value(fixture.handle, "s", "c", "k", 1));
		OK(tally_map_group_get_values(shared, &values));
		GIVES(uint64_t, tally_map_values_set_get_count, values, 1);
		OK(tally_map_values_set_get_at_index(values, 0, &map));
		INVALID(tally_map_values_get_partition_id(map, &cpu));
		ck_assert_int_eq(
			GET(int64_t, tally_map_values_signed_int_get_value_at_index, map, 0), i);
	}
}

TEST(WITH_DAEMON, sampling_a_group_that_has_died_is_an_error)
{
	AUTO(tally_map_channel) channel = get_channel("c");
	AUTO(tally_map_group_set) groups = NULL;
	AUTO(tally_subscription) exits = NULL;
	AUTO(tally_notification) exited = NULL;
	struct tally_map_values_set *values;
	int status;

	count(increment("c", "k"));
	install(NULL,
		trigger_on(GET(struct tally_condition *, tally_condition_create_process_exited,
			       fixture.handle, NULL)),
		GET(struct tally_action *, tally_action_create_notify, fixture.handle));
	OK(tally_subscribe(fixture.handle, NULL, 0, &exits));

	pid_t child = fork();

	if (child == 0) {
		emit(0, "");
		raise(SIGSTOP);
		_exit(0);
	}
	ck_assert_int_eq(waitpid(child, &status, WUNTRACED), child);
	OK(tally_map_channel_user_get_group_by_pid(channel, child, &groups));
	OK(kill(child, SIGKILL));
	OK(tally_subscription_next(exits, PATIENCE_MS, &exited));
	ck_assert_int_eq(tally_notification_get_pid(exited), child);
	ck_assert_str_eq(tally_notification_get_process_name(exited), "api");
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(tally_map_group_get_values(group_at(groups, 0), &values),
			 TALLY_MAP_GROUP_STATUS_ERROR);
	ck_assert_int_eq(tally_errno(fixture.handle), TALLY_ERR_NO_GROUP);
	ck_assert_int_eq(total_in(channel, "k"), 1);
}

TEST(WITH_DAEMON, a_histograms_keys_know_their_parts)
{
	struct tally_action *action = increment("c", "size");
	AUTO(tally_map_channel) channel = get_channel("c");
	AUTO(tally_map_key_set) keys = NULL;
	const struct tally_map_key *key;
	int64_t lowest;
	int64_t highest;

	OK(tally_action_add_by_field(action, "word"));
	OK(tally_action_set_histogram(action, "n", (int64_t[]){ 10, 20 }, 2));
	count(action);
	emit(15, "x");
	OK(tally_map_channel_get_keys(channel, &keys));
	GIVES(uint64_t, tally_map_key_set_get_count, keys, 3);
	GIVES(enum tally_map_key_type, tally_map_key_set_get_type, keys, TALLY_MAP_KEY_TYPE_STRING);
	INVALID(tally_map_key_set_get_at_index(keys, 3, &key));
	ck_assert_int_eq(tally_map_key_set_string_get_key_by_string(keys, "size", &key),
			 TALLY_MAP_KEY_SET_STATUS_NOT_FOUND);

	key = key_in(keys, "size{word=\"x\"}[11..20]");
	GIVES(enum tally_map_key_type, tally_map_key_get_type, key, TALLY_MAP_KEY_TYPE_STRING);
	GIVES(enum tally_map_key_kind, tally_map_key_get_kind, key,
	      TALLY_MAP_KEY_KIND_HISTOGRAM_BUCKET);
	ck_assert_str_eq(GET(const char *, tally_map_key_get_name, key), "size");
	ck_assert_str_eq(GET(const char *, tally_map_key_get_series, key), "size{word=\"x\"}");
	OK(tally_map_key_get_bucket_bounds(key, &lowest, &highest));
	ck_assert(lowest == 11 && highest == 20);
	INVALID(tally_map_key_get_bucket_bounds(key_in(keys, "size{word=\"x\"}[sum]"), &lowest,
						&highest));
}

TEST(WITH_DAEMON, ten_keys_in_a_map_of_eight_show_two_drops)
{
	struct tally_action *action = increment("small", "k");
	AUTO(tally_map_drop_set) drops = NULL;
	enum tally_map_drop_reason reason;
	uint64_t dropped;

	add_channel("small", PER_UID, 8);
	OK(tally_action_add_by_field(action, "n"));
	count(action);
	for (int n = 0; n < 10; n++)
		emit(n, "");

	AUTO(tally_map_channel) channel = get_channel("small");

	OK(tally_map_channel_get_drops(channel, &drops));
	GIVES(uint64_t, tally_map_drop_set_get_count, drops, 1);
	INVALID(tally_map_drop_set_get_at_index(drops, 1, &reason, &dropped));
	OK(tally_map_drop_set_get_at_index(drops, 0, &reason, &dropped));
	ck_assert_str_eq(tally_map_drop_reason_name(reason), "map-full");
	ck_assert_uint_eq(dropped, 2);
}

static struct tally_map_values_set *values_of(struct sample *sample)
{
	AUTO(peer) peer = peer_open();
	AUTO(tally_snapshot) snapshot = NULL;
	AUTO(tally_map_group_set) groups = NULL;

	peer_answer(peer, REPLY(SNAPSHOT, snapshot, &sample->snapshot));
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	OK(tally_map_channel_get_groups(channel_of(snapshot, 0), &groups));
	return GET(struct tally_map_values_set *, tally_map_group_get_values, group_at(groups, 0));
}

TEST(WITH_FOLDER, lookups_and_entries_show_the_same_sparse_values)
{
	static const int64_t expected[2][2] = { { 3, 0 }, { 4, -5 } };
	struct sample sample;
	unsigned int cpu;
	uint64_t key;
	int64_t value;
	bool overflow;

	sample_init(&sample);

	AUTO(tally_map_values_set) values = values_of(&sample);

	for (cpu = 0; cpu < 2; cpu++) {
		const struct tally_map_values *map =
			GET(const struct tally_map_values *, tally_map_values_set_get_at_index,
			    values, cpu);

		GIVES(unsigned int, tally_map_values_get_partition_id, map, cpu);
		for (key = 0; key < 2; key++) {
			OK(tally_map_values_signed_int_get_value_at_index(map, key, &value));
			OK(tally_map_values_signed_int_has_overflow_at_index(map, key, &overflow));
			ck_assert(value == expected[cpu][key] && overflow == (value == -5));
		}
		INVALID(tally_map_values_signed_int_get_value_at_index(map, 2, &value));
		INVALID(tally_map_values_signed_int_has_overflow_at_index(map, 1ULL << 32,
									  &overflow));
	}
	GIVES(uint64_t, tally_map_values_set_get_entry_count, values, 3);
	for (uint64_t i = 0; i < 3; i++) {
		OK(tally_map_values_set_get_entry_at_index(values, i, &key, &cpu, &value,
							   &overflow));
		ck_assert(value == expected[cpu][key] && overflow == (value == -5));
	}
	INVALID(tally_map_values_set_get_entry_at_index(values, 3, NULL, NULL, NULL, NULL));
}

TEST(WITH_FOLDER, a_total_overflows_if_a_part_does_or_the_sum_does_not_fit)
{
	struct sample sample;
	int64_t total;
	bool overflow;

	sample_init(&sample);
	sample.numbers[0] = INT64_MAX;

	AUTO(tally_map_values_set) values = values_of(&sample);

	OK(tally_map_values_set_get_total(values, 0, &total, &overflow));
	ck_assert(total == INT64_MIN + 3 && overflow);
	OK(tally_map_values_set_get_total(values, 1, &total, &overflow));
	ck_assert(total == -5 && overflow);
	INVALID(tally_map_values_set_get_total(values, 2, &total, &overflow));
}
