#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <zlib.h>

#include "tests/api/peer.h"

#define SAMPLE_V1 TEST_DATA "/snapshot-v1.tally"
#define HEADER_SIZE 24

struct bytes {
	size_t size;
	uint8_t data[4096];
};

static struct bytes read_bytes(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct bytes bytes = { 0 };
	ssize_t size = read(fd, bytes.data, sizeof(bytes.data));

	ck_assert_int_gt(size, HEADER_SIZE);
	bytes.size = size;
	return bytes;
}

static void write_bytes(const struct bytes *bytes, size_t size)
{
	/* Some file systems flush a file that is truncated and written again. */
	unlink(fixture.file);

	AUTO_CLOSE int fd = open(fixture.file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	ck_assert_int_eq(write(fd, bytes->data, size), size);
}

static struct tally_snapshot *open_sample(void)
{
	open_vector(tally_file_vector(), SAMPLE_V1);
	return GET(struct tally_snapshot *, tally_take_snapshot, fixture.handle, "s", 0);
}

TEST(WITH_DAEMON, a_snapshot_stays_as_it_was_taken)
{
	AUTO(tally_snapshot) snapshot = NULL;

	count(increment("c", "k"));
	emit(0, "");
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	emit(0, "");
	ck_assert_int_eq(total_of("c", "k"), 2);
	stop_daemon();
	ck_assert_int_eq(total_in(channel_of(snapshot, 0), "k"), 1);
	ck_assert_uint_ge(
		tally_snapshot_get_time(snapshot),
		tally_session_info_get_creation_time(tally_snapshot_get_session(snapshot)));
}

TEST(WITH_DAEMON, resetting_one_channel_leaves_the_others)
{
	AUTO(tally_snapshot) snapshot = NULL;

	add_channel("d", PER_UID, 8);
	OK(tally_session_add_value(fixture.handle, "s", "c", "k", 1));
	OK(tally_session_add_value(fixture.handle, "s", "d", "k", 2));

	AUTO(tally_map_channel) channel = get_channel("d");

	REFUSED(tally_take_channel_snapshot(channel, 0x80, &snapshot), TALLY_ERR_INVALID, "range");
	OK(tally_take_channel_snapshot(channel, TALLY_SNAPSHOT_RESET, &snapshot));
	ck_assert_uint_eq(
		tally_session_info_get_channel_count(tally_snapshot_get_session(snapshot)), 1);
	ck_assert_int_eq(total_in(channel_of(snapshot, 0), "k"), 2);
	ck_assert_int_eq(total_of("d", "k"), 0);
	ck_assert_int_eq(total_of("c", "k"), 1);
}

struct writer {
	pthread_t thread;
	const bool *stop;
	int64_t events;
};

static void *write_until_stopped(void *argument)
{
	struct writer *writer = argument;

	for (; !__atomic_load_n(writer->stop, __ATOMIC_RELAXED); writer->events++)
		emit(3, "x");
	return NULL;
}

static void add_interval(int64_t totals[3])
{
	AUTO(tally_snapshot) snapshot = NULL;

	OK(tally_take_snapshot(fixture.handle, "s", TALLY_SNAPSHOT_RESET, &snapshot));
	totals[0] += total_in(channel_of(snapshot, 0), "k");
	totals[1] += total_in(channel_of(snapshot, 0), "h[3..4]");
	totals[2] += total_in(channel_of(snapshot, 0), "h[sum]");
}

TEST(WITH_DAEMON, resets_as_fast_as_they_go_lose_nothing_of_four_writers)
{
	struct tally_action *histogram = increment("c", "h");
	struct writer writers[4];
	int64_t totals[3] = { 0 };
	int64_t events = 1;
	bool stop = false;

	OK(tally_action_set_histogram(histogram, "n", NULL, 0));
	count(histogram);
	count(increment("c", "k"));
	emit(3, "x");
	for (size_t i = 0; i < ARRAY_LENGTH(writers); i++) {
		writers[i] = (struct writer){ .stop = &stop };
		OK(pthread_create(&writers[i].thread, NULL, write_until_stopped, &writers[i]));
	}
	for (int i = 0; i < 500; i++)
		add_interval(totals);
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	for (size_t i = 0; i < ARRAY_LENGTH(writers); i++) {
		OK(pthread_join(writers[i].thread, NULL));
		events += writers[i].events;
	}
	add_interval(totals);
	ck_assert_int_gt(events, 500);
	ck_assert_int_eq(totals[0], events);
	ck_assert_int_eq(totals[1], events);
	ck_assert_int_eq(totals[2], 3 * events);
}

TEST(WITH_DAEMON, a_saved_snapshot_reads_back_with_no_daemon)
{
	AUTO(tally_snapshot) snapshot = NULL;
	AUTO(tally_snapshot) loaded = NULL;

	count(increment("c", "k"));
	emit(0, "");
	OK(tally_session_add_value(fixture.handle, "s", "c", "k", 10));
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	OK(tally_snapshot_save(snapshot, fixture.file));
	stop_daemon();
	open_vector(tally_file_vector(), fixture.file);
	ck_assert_int_eq(total_of("c", "k"), 11);
	OK(tally_take_snapshot(fixture.handle, "s", 0, &loaded));
	ck_assert_uint_eq(tally_snapshot_get_time(loaded), tally_snapshot_get_time(snapshot));
}

TEST(WITH_FOLDER, a_user_without_a_name_is_shown_by_number)
{
	AUTO(peer) peer = peer_open();
	AUTO(tally_snapshot) snapshot = NULL;
	AUTO(tally_map_group_set) groups = NULL;
	struct sample sample;

	sample_init(&sample);
	sample.group.owner_id = 4000000123;
	peer_answer(peer, REPLY(SNAPSHOT, snapshot, &sample.snapshot));
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	OK(tally_snapshot_save(snapshot, fixture.file));
	OK(tally_map_channel_get_groups(channel_of(snapshot, 0), &groups));
	ck_assert_str_eq(
		GET(const char *, tally_map_group_user_get_owner_name, group_at(groups, 0)),
		"4000000123");

	struct bytes saved = read_bytes(fixture.file);
	const char *owner = tally_session_info_get_owner_name(tally_snapshot_get_session(snapshot));

	ck_assert_ptr_nonnull(memmem(saved.data, saved.size, "4000000123", 10));
	ck_assert_ptr_nonnull(memmem(saved.data, saved.size, owner, strlen(owner)));
}

/* tests/api/data/snapshot-v1.txt shows what the file holds. */
TEST(WITH_FOLDER, a_file_of_format_1_gives_its_values)
{
	AUTO(tally_snapshot) snapshot = open_sample();
	const struct tally_session_info *session = tally_snapshot_get_session(snapshot);
	AUTO(tally_map_channel) channel = get_channel("c");
	AUTO(tally_map_group_set) groups = NULL;
	AUTO(tally_map_values_set) values = NULL;
	AUTO(tally_map_drop_set) drops = NULL;
	enum tally_map_drop_reason reason;
	int64_t total;

	ck_assert_uint_eq(tally_snapshot_get_time(snapshot), 1700000060000000000);
	ck_assert_uint_eq(tally_session_info_get_id(session), 1);
	ck_assert_str_eq(tally_session_info_get_owner_name(session), "operator");
	ck_assert_int_eq(total_in(channel, "requests"), 142);
	ck_assert_int_eq(total_in(channel, "size{route=\"/\"}[3..4]"), 9);
	ck_assert_int_eq(total_in(channel_of(snapshot, 1), "page-faults"), 5000);

	OK(tally_map_channel_user_get_group_by_uid(channel, 61001, &groups));
	ck_assert_uint_eq(GET(uint64_t, tally_map_group_get_id, group_at(groups, 0)), 5);
	ck_assert_int_eq(GET(enum tally_map_value_type, tally_map_group_get_effective_value_type,
			     group_at(groups, 0)),
			 TALLY_MAP_VALUE_TYPE_SIGNED_INT_32);
	ck_assert_str_eq(
		GET(const char *, tally_map_group_user_get_owner_name, group_at(groups, 0)), "web");
	OK(tally_map_group_get_values(group_at(groups, 0), &values));
	ck_assert(!GET(bool, tally_map_values_set_get_total, values, 0, &total));
	ck_assert(GET(bool, tally_map_values_set_get_total, values, 1, &total));
	ck_assert_int_eq(total, INT32_MIN);
	OK(tally_map_channel_get_drops(channel, &drops));
	ck_assert_uint_eq(GET(uint64_t, tally_map_drop_set_get_at_index, drops, 0, &reason), 2);
	ck_assert_int_eq(reason, TALLY_MAP_DROP_REASON_KEY_TOO_LONG);
}

TEST(WITH_FOLDER, a_file_of_format_1_gives_the_details_of_its_keys)
{
	AUTO(tally_snapshot) snapshot = open_sample();
	AUTO(tally_map_key_set) user = NULL;
	AUTO(tally_map_key_set) kernel = NULL;

	OK(tally_map_channel_get_keys(channel_of(snapshot, 0), &user));
	OK(tally_map_channel_get_keys(channel_of(snapshot, 1), &kernel));
	ck_assert(GET(bool, tally_map_key_can_fall, key_in(user, "level\xff")));
	ck_assert(!GET(bool, tally_map_key_can_fall, key_in(user, "requests")));

	const struct tally_map_key *key =
		GET(const struct tally_map_key *, tally_map_key_set_get_at_index, kernel, 0);

	ck_assert_str_eq(GET(const char *, tally_map_key_string_get_string, key), "page-faults");
	ck_assert_int_eq(GET(enum tally_map_key_quality, tally_map_key_get_quality, key),
			 TALLY_MAP_KEY_QUALITY_PARTIAL);
	ck_assert_str_eq(GET(const char *, tally_map_key_get_note, key), "user space only");
}

static void *add_up_repeatedly(void *snapshot)
{
	for (int i = 0; i < 500; i++)
		OK(total_in(channel_of(snapshot, 0), "requests") != 142);
	return NULL;
}

TEST(WITH_FOLDER, several_threads_can_read_one_snapshot)
{
	AUTO(tally_snapshot) snapshot = open_sample();
	pthread_t threads[4];

	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
		OK(pthread_create(&threads[i], NULL, add_up_repeatedly, snapshot));
	for (size_t i = 0; i < ARRAY_LENGTH(threads); i++)
		OK(pthread_join(threads[i], NULL));
}

TEST(WITH_FOLDER, a_file_refuses_changes_and_what_it_does_not_hold)
{
	AUTO(tally_snapshot) snapshot = open_sample();
	struct tally_subscription *subscription;
	struct tally_trigger_set *triggers;

	REFUSED(tally_clear_session(fixture.handle, "s"), TALLY_ERR_UNSUPPORTED, "read-only");
	REFUSED(tally_take_snapshot(fixture.handle, "s", TALLY_SNAPSHOT_RESET, &snapshot),
		TALLY_ERR_UNSUPPORTED, "cannot be reset");
	REFUSED(tally_list_triggers(fixture.handle, &triggers), TALLY_ERR_UNSUPPORTED,
		"snapshot file");
	REFUSED(tally_subscribe(fixture.handle, NULL, 0, &subscription), TALLY_ERR_UNSUPPORTED,
		"snapshot file");
	REFUSED(tally_take_snapshot(fixture.handle, "t", 0, &snapshot), TALLY_ERR_NO_SESSION,
		"holds session 's', not 't'");
	ck_assert_int_eq(total_of("c", "requests"), 142);
}

TEST(WITH_FOLDER, a_file_cut_anywhere_is_refused_as_truncated)
{
	struct bytes bytes = read_bytes(SAMPLE_V1);

	for (size_t size = 0; size < bytes.size; size++) {
		write_bytes(&bytes, size);
		open_fails(tally_file_vector(), fixture.file, TALLY_ERR_FILE_CORRUPT, "truncated");
	}
	write_bytes(&bytes, bytes.size + 1);
	open_fails(tally_file_vector(), fixture.file, TALLY_ERR_FILE_CORRUPT, "longer than");
}

TEST(WITH_FOLDER, a_file_with_any_byte_changed_is_refused)
{
	struct bytes bytes = read_bytes(SAMPLE_V1);

	for (size_t i = 0; i < bytes.size; i++) {
		bytes.data[i] ^= 2;
		write_bytes(&bytes, bytes.size);
		bytes.data[i] ^= 2;
		if (i < 8)
			open_fails(tally_file_vector(), fixture.file, TALLY_ERR_FILE_CORRUPT,
				   "not a Tally snapshot");
		else if (i < 12)
			open_fails(tally_file_vector(), fixture.file, TALLY_ERR_FILE_VERSION,
				   "newer");
		else
			open_fails(tally_file_vector(), fixture.file, TALLY_ERR_FILE_CORRUPT,
				   i < HEADER_SIZE ? fixture.file : "checksum");
	}
}

static void read_everything(const struct tally_map_channel *channel)
{
	AUTO(tally_map_key_set) keys = NULL;

	OK(tally_map_channel_get_keys(channel, &keys));
	for (uint64_t i = 0; i < GET(uint64_t, tally_map_key_set_get_count, keys); i++)
		total_in(channel, GET(const char *, tally_map_key_string_get_string,
				      GET(const struct tally_map_key *,
					  tally_map_key_set_get_at_index, keys, i)));
}

/* False if the file is refused. */
static bool read_if_accepted(void)
{
	AUTO(tally_session_info_set) sessions = NULL;
	AUTO(tally_snapshot) snapshot = NULL;
	int error;
	AUTO(tally)
	handle = tally_vopen(TALLY_VERSION, 0, &error, tally_file_vector(), fixture.file);

	if (!handle) {
		ck_assert_int_eq(error, TALLY_ERR_FILE_CORRUPT);
		return false;
	}
	OK(tally_list_sessions(handle, &sessions));

	const char *name =
		tally_session_info_get_name(tally_session_info_set_get_at_index(sessions, 0));

	OK(tally_take_snapshot(handle, name, 0, &snapshot));
	for (size_t i = 0; channel_of(snapshot, i); i++)
		read_everything(channel_of(snapshot, i));
	return true;
}

TEST(WITH_FOLDER, damage_under_a_right_checksum_is_refused_or_safe_to_read)
{
	const struct bytes original = read_bytes(SAMPLE_V1);
	size_t length = original.size - HEADER_SIZE;
	unsigned int seed = 1;
	int accepted = 0;

	for (int round = 0; round < 1000; round++) {
		struct bytes bytes = original;

		bytes.data[HEADER_SIZE + rand_r(&seed) % length] = (uint8_t)rand_r(&seed);

		uint32_t checksum = htole32(crc32_z(0, bytes.data + HEADER_SIZE, length));

		memcpy(bytes.data + 12, &checksum, sizeof(checksum));
		write_bytes(&bytes, bytes.size);
		accepted += read_if_accepted();
	}
	ck_assert(accepted > 100 && accepted < 900);
}

TEST(WITH_FOLDER, an_unreadable_file_is_reported_with_its_path)
{
	open_fails(tally_file_vector(), fixture.file, TALLY_ERR_SYSTEM, "file: No such file");
	open_fails(tally_file_vector(), fixture.folder, TALLY_ERR_SYSTEM, "Is a directory");
}

static int files_in_folder(void)
{
	DIR *folder = opendir(fixture.folder);
	int entries = 0;

	while (folder && readdir(folder))
		entries++;
	if (folder)
		closedir(folder);
	return entries - 2;
}

TEST(WITH_FOLDER, a_save_that_fails_half_way_leaves_the_old_file_and_nothing_else)
{
	AUTO(tally_snapshot) snapshot = open_sample();
	struct bytes old = { .size = 40, .data = "the old contents" };
	struct rlimit usual;

	write_bytes(&old, old.size);
	signal(SIGXFSZ, SIG_IGN);
	OK(getrlimit(RLIMIT_FSIZE, &usual));
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 100, usual.rlim_max }));
	tally_snapshot_save(snapshot, fixture.file);
	OK(setrlimit(RLIMIT_FSIZE, &usual));
	FAILED(fixture.handle, TALLY_ERR_SYSTEM, "File too large");

	struct bytes kept = read_bytes(fixture.file);

	ck_assert(kept.size == old.size && memcmp(kept.data, old.data, old.size) == 0);
	ck_assert_int_eq(files_in_folder(), 1);
}

TEST(WITH_FOLDER, saving_follows_a_link_and_keeps_the_files_mode)
{
	AUTO(tally_snapshot) snapshot = open_sample();
	struct stat status;

	umask(022);
	OK(tally_snapshot_save(snapshot, fixture.file));
	OK(stat(fixture.file, &status));
	ck_assert_uint_eq(status.st_mode & ACCESSPERMS, 0644);
	OK(chmod(fixture.file, 0640));
	OK(truncate(fixture.file, 0));
	OK(symlink("file", fixture.rundir));
	OK(tally_snapshot_save(snapshot, fixture.rundir));
	OK(stat(fixture.file, &status));
	ck_assert_uint_eq(status.st_mode & ACCESSPERMS, 0640);
	ck_assert_int_eq(status.st_size, read_bytes(SAMPLE_V1).size);
}

TEST(WITH_FOLDER, a_snapshot_passes_through_a_pipe_and_a_broken_one_raises_no_signal)
{
	AUTO(tally_snapshot) snapshot = open_sample();
	char reader[32];
	char writer[32];
	int ends[2];

	OK(pipe2(ends, O_CLOEXEC));
	snprintf(reader, sizeof(reader), "/proc/self/fd/%d", ends[0]);
	snprintf(writer, sizeof(writer), "/proc/self/fd/%d", ends[1]);
	OK(tally_snapshot_save(snapshot, writer));
	OK(close(ends[1]));
	open_vector(tally_file_vector(), reader);
	ck_assert_int_eq(total_of("c", "requests"), 142);

	AUTO(tally_snapshot)
	again = GET(struct tally_snapshot *, tally_take_snapshot, fixture.handle, "s", 0);

	OK(pipe2(ends, O_CLOEXEC));
	OK(close(ends[0]));
	snprintf(writer, sizeof(writer), "/proc/self/fd/%d", ends[1]);
	REFUSED(tally_snapshot_save(again, writer), TALLY_ERR_SYSTEM, "Broken pipe");
}
