/* Channels of the size that the library promises to handle. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/api/peer.h"

#define KEYS 65536
#define GROUPS 1000
#define CPUS 256
#define KEYS_PER_GROUP 64
#define STRIDE (KEYS / KEYS_PER_GROUP)

/* Group g has the value g + 1 on CPU g % CPUS, for the keys g, g + STRIDE, and so on. */
struct large {
	char texts[KEYS][sizeof("k65535")];
	Rpc__Key key[KEYS], *keys[KEYS];
	Rpc__Group group[GROUPS], *groups[GROUPS];
	uint32_t key_indices[GROUPS][KEYS_PER_GROUP];
	uint32_t cpus[GROUPS][KEYS_PER_GROUP];
	int64_t values[GROUPS][KEYS_PER_GROUP];
};

static void answer_with_large_snapshot(struct peer *peer)
{
	AUTO_FREE struct large *large = calloc(1, sizeof(*large));
	struct sample sample;

	sample_init(&sample);
	for (unsigned int k = 0; k < KEYS; k++) {
		Rpc__Key *key = large->keys[k] = &large->key[k];

		rpc__key__init(key);
		key->text = (ProtobufCBinaryData){ sprintf(large->texts[k], "k%u", k),
						   (uint8_t *)large->texts[k] };
		key->name_length = key->series_length = key->text.len;
	}
	for (unsigned int g = 0; g < GROUPS; g++) {
		Rpc__Group *group = large->groups[g] = &large->group[g];

		rpc__group__init(group);
		group->id = group->owner_id = g + 1;
		group->type = RPC__GROUP_TYPE__GROUP_TYPE_USER_PER_PROCESS;
		group->cpu_count = CPUS;
		group->n_key_indices = group->n_cpus = group->n_values = KEYS_PER_GROUP;
		group->key_indices = large->key_indices[g];
		group->cpus = large->cpus[g];
		group->values = large->values[g];
		for (unsigned int i = 0; i < KEYS_PER_GROUP; i++) {
			group->key_indices[i] = g + i * STRIDE;
			group->cpus[i] = g % CPUS;
			group->values[i] = g + 1;
		}
	}
	sample.values.n_keys = sample.values.key_count = KEYS;
	sample.values.keys = large->keys;
	sample.values.n_groups = GROUPS;
	sample.values.groups = large->groups;
	peer_answer(peer, REPLY(SNAPSHOT, snapshot, &sample.snapshot));
}

/* Dense, these sets would take 128 GiB; all of them are held at once. */
TEST(WITH_FOLDER, a_reply_of_65536_keys_by_1000_groups_is_read_and_saved)
{
	AUTO(peer) peer = peer_open();
	AUTO(tally_snapshot) snapshot = NULL;
	AUTO(tally_map_group_set) groups = NULL;
	struct tally_map_values_set *sets[GROUPS];

	answer_with_large_snapshot(peer);
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	OK(tally_map_channel_get_groups(channel_of(snapshot, 0), &groups));
	ck_assert_uint_eq(GET(uint64_t, tally_map_group_set_get_count, groups), GROUPS);
	for (int g = 0; g < GROUPS; g++)
		OK(tally_map_group_get_values(group_at(groups, g), &sets[g]));
	for (int g = 0; g < GROUPS; g++) {
		const struct tally_map_values *map =
			GET(const struct tally_map_values *, tally_map_values_set_get_at_index,
			    sets[g], g % CPUS);

		ck_assert_int_eq(GET(int64_t, tally_map_values_signed_int_get_value_at_index, map,
				     KEYS - STRIDE + g),
				 g + 1);
		ck_assert_int_eq(
			GET(int64_t, tally_map_values_signed_int_get_value_at_index, map, KEYS - 1),
			0);
		tally_map_values_set_destroy(sets[g]);
	}
	OK(tally_snapshot_save(snapshot, fixture.file));
	open_vector(tally_file_vector(), fixture.file);
	ck_assert_int_eq(total_of("c", "k2023"), 1000);
}

/* Worker w adds n to the key of n, for each n that is w modulo GROUPS, and lives until released. */
static void start_worker(int worker, const int release[2])
{
	int done[2];
	char byte;

	OK(pipe2(done, O_CLOEXEC));

	pid_t pid = fork();

	if (pid == 0) {
		for (int n = worker; n < KEYS; n += GROUPS)
			emit(n, "");
		close(release[1]);
		close(done[1]);
		_exit((int)read(release[0], &byte, 1));
	}
	OK(pid < 0);
	close(done[1]);
	OK((int)read(done[0], &byte, 1));
	close(done[0]);
}

TEST(WITH_DAEMON, the_daemon_delivers_65536_keys_by_1000_groups)
{
	struct rlimit descriptors;

	OK(getrlimit(RLIMIT_NOFILE, &descriptors));
	if (descriptors.rlim_max < 4 * GROUPS) {
		fputs("skipped: the hard descriptor limit is too low for 1,000 groups\n", stderr);
		return;
	}
	struct tally_action *action = increment("large", "k");
	AUTO(tally_snapshot) snapshot = NULL;
	AUTO(tally_map_key_set) keys = NULL;
	AUTO(tally_map_group_set) groups = NULL;
	int release[2];

	add_channel("large", PER_PID, KEYS);
	OK(tally_action_add_by_field(action, "n"));
	OK(tally_action_set_amount_field(action, "n"));
	count(action);
	OK(pipe2(release, O_CLOEXEC));
	for (int worker = 0; worker < GROUPS; worker++)
		start_worker(worker, release);

	AUTO(tally_map_channel) channel = get_channel("large");

	OK(tally_take_channel_snapshot(channel, 0, &snapshot));
	close(release[1]);
	for (int worker = 0; worker < GROUPS; worker++)
		OK(wait(NULL) < 0);
	OK(tally_map_channel_get_keys(channel_of(snapshot, 0), &keys));
	OK(tally_map_channel_get_groups(channel_of(snapshot, 0), &groups));
	ck_assert_uint_eq(GET(uint64_t, tally_map_key_set_get_count, keys), KEYS);
	ck_assert_uint_eq(GET(uint64_t, tally_map_group_set_get_count, groups), GROUPS + 1);
	ck_assert_int_eq(total_in(channel_of(snapshot, 0), "k{n=\"65535\"}"), KEYS - 1);
}
