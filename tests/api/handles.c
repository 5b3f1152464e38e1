#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "proto/rundir.h"
#include "tests/api/peer.h"

#define STRANGER 61001

static void open_with_fails(int version, int flags, int code, const char *words)
{
	int error = 0;

	ck_assert_ptr_null(tally_open(version, flags | TALLY_O_NODEV, &error));
	ck_assert_int_eq(error, code);
	FAILED(NULL, code, words);
	ck_assert_ptr_null(tally_open(version, flags | TALLY_O_NODEV, NULL));
}

TEST(WITH_FOLDER, bad_arguments_to_open_give_einval)
{
	struct tally_vector vector = peer_vector;

	open_with_fails(0, 0, EINVAL, "not positive");
	open_with_fails(-1, 0, EINVAL, "not positive");
	open_with_fails(TALLY_VERSION, 0x100, EINVAL, "unknown flags 0x100");
	open_with_fails(TALLY_VERSION, TALLY_O_LP64 | TALLY_O_ILP32, EINVAL, "exclude each other");
	open_fails(NULL, &vector, EINVAL, "without a vector");
	vector.read = NULL;
	open_fails(&vector, NULL, EINVAL, "a vector needs");
	vector = peer_vector;
	vector.size = 0;
	open_fails(&vector, NULL, EINVAL, "a vector needs");
	open_fails(tally_rundir_vector(), NULL, EINVAL, "no run directory");
	open_fails(tally_command_vector(), "", EINVAL, "no command");
	open_fails(tally_file_vector(), NULL, EINVAL, "no snapshot file");
}

TEST(WITH_FOLDER, a_version_outside_the_librarys_range_is_refused)
{
	open_with_fails(TALLY_VERSION + 1, 0, TALLY_ERR_VERSION_TOO_NEW, "needs API version");
	open_with_fails(99, 0, TALLY_ERR_VERSION_TOO_OLD, "oldest supported is 100");
}

TEST(WITH_FOLDER, a_missing_daemon_is_reported_with_its_run_directory)
{
	int fd;

	open_fails(NULL, NULL, TALLY_ERR_NO_DAEMON, fixture.rundir);
	ck_assert_int_eq(tally_open_socket(NULL, &fd), TALLY_ERR_NO_DAEMON);
	OK(close(rundir_listen(fixture.folder, RUNDIR_CONTROL_SOCKET, 0600)));
	open_fails(tally_rundir_vector(), fixture.folder, TALLY_ERR_NO_DAEMON, "stale");
}

TEST(WITH_FOLDER, a_socket_that_the_caller_may_not_use_gives_permission_denied)
{
	AUTO_CLOSE int listener = rundir_listen(fixture.folder, RUNDIR_CONTROL_SOCKET, 0);
	bool root = geteuid() == 0;

	ck_assert_int_ge(listener, 0);
	if (root)
		OK(seteuid(STRANGER));
	open_fails(tally_rundir_vector(), fixture.folder, TALLY_ERR_PERMISSION,
		   "Permission denied");
	if (root)
		OK(seteuid(0));
}

TEST(WITH_FOLDER, a_daemon_at_its_connection_limit_is_busy)
{
	start_daemon("--max-connections=1");
	OK(tally_connect(fixture.handle));
	open_fails(NULL, NULL, TALLY_ERR_BUSY, "connection");
	OK(tally_create_session(fixture.handle, "s", NULL));
}

TEST(WITH_FOLDER, a_daemon_with_an_older_filter_format_is_refused)
{
	AUTO(peer) peer = peer_create();

	peer->hello.filter_format_version--;
	open_fails(&peer_vector, peer, TALLY_ERR_FILTER_VERSION, "9.8.7");
}

TEST(WITH_FOLDER, a_daemon_with_too_old_a_protocol_is_refused)
{
	AUTO(peer) peer = peer_create();

	peer->hello.protocol_version = 0;
	open_fails(&peer_vector, peer, TALLY_ERR_PROTOCOL_VERSION, "speaks protocol 0");
}

TEST(WITH_FOLDER, every_error_has_a_message_of_its_own)
{
	const char *unknown = tally_errmsg(NULL, -1);
	const char *seen[64];
	size_t known = 0;

	for (int code = 0; code < 2000; code++) {
		const char *message = tally_errmsg(NULL, code);

		if (message == unknown)
			continue;
		for (size_t i = 0; i < known; i++)
			ck_assert_str_ne(message, seen[i]);
		seen[known++] = message;
	}
	ck_assert_uint_eq(known, 32);
}

static void *read_errno(void *error)
{
	*(int *)error = tally_errno(NULL);
	return NULL;
}

TEST(WITH_FOLDER, closing_null_records_an_error_for_this_thread_only)
{
	pthread_t thread;
	int elsewhere = -1;

	ck_assert_int_eq(tally_errno(NULL), TALLY_OK);
	tally_close(NULL);
	FAILED(NULL, EINVAL, "tally_close");
	OK(pthread_create(&thread, NULL, read_errno, &elsewhere));
	OK(pthread_join(thread, NULL));
	ck_assert_int_eq(elsewhere, TALLY_OK);
	ck_assert_int_eq(tally_errno(fixture.handle), TALLY_OK);
}

TEST(WITH_FOLDER, a_handle_with_nodev_connects_only_when_told_to)
{
	AUTO(peer) peer = peer_create();
	AUTO(tally) handle = tally_vopen(TALLY_VERSION, TALLY_O_NODEV, NULL, &peer_vector, peer);
	struct tally_subscription *subscription;

	ck_assert_int_eq(tally_start_session(handle, "s"), TALLY_ERR_NOT_CONNECTED);
	ck_assert_int_eq(tally_subscribe(handle, NULL, 0, &subscription), TALLY_ERR_NOT_CONNECTED);
	ck_assert_ptr_null(tally_get_daemon_release(handle));
	ck_assert_int_eq(peer->connections, 0);
	OK(tally_connect(handle));
	OK(tally_connect(handle));
	ck_assert_int_eq(peer->connections, 1);
	ck_assert_str_eq(tally_get_daemon_release(handle), "9.8.7");
}

TEST(WITH_DAEMON, handles_on_two_run_directories_are_independent)
{
	pid_t first = fixture.daemon;

	OK(setenv("TALLY_RUNDIR", fixture.file, 1));
	OK(unsetenv("TALLY_STATEDIR"));
	start_daemon(NULL);
	OK(setenv("TALLY_RUNDIR", fixture.rundir, 1));

	AUTO(tally)
	other = tally_vopen(TALLY_VERSION, 0, NULL, tally_rundir_vector(), fixture.file);

	ck_assert_int_eq(tally_clear_session(other, "s"), TALLY_ERR_NO_SESSION);
	OK(tally_clear_session(fixture.handle, "s"));
	ck_assert_int_eq(tally_errno(fixture.handle), TALLY_OK);
	ck_assert_str_eq(tally_get_daemon_release(other), tally_get_release());
	ck_assert(tally_is_administrator(other));
	stop_daemon();
	fixture.daemon = first;
}

TEST(WITH_DAEMON, a_call_to_a_stopped_daemon_times_out_and_the_next_one_works)
{
	AUTO(tally_session_info) info = NULL;
	siginfo_t stopped;

	REFUSED(tally_set_timeout(fixture.handle, 0), EINVAL, "tally_set_timeout");
	ck_assert_int_eq(tally_get_timeout(fixture.handle), TALLY_DEFAULT_TIMEOUT_MS);
	OK(tally_set_timeout(fixture.handle, 20));
	OK(kill(fixture.daemon, SIGSTOP));
	OK(waitid(P_PID, fixture.daemon, &stopped, WSTOPPED));
	REFUSED(tally_clear_session(fixture.handle, "s"), TALLY_ERR_TIMEOUT,
		"may have taken effect");
	REFUSED(tally_connect(fixture.handle), TALLY_ERR_TIMEOUT, "did not answer");
	OK(kill(fixture.daemon, SIGCONT));
	OK(tally_set_timeout(fixture.handle, -1));
	OK(tally_get_session(fixture.handle, "s", &info));
}

TEST(WITH_DAEMON, a_handle_reconnects_after_the_daemon_restarts)
{
	stop_daemon();
	start_daemon(NULL);
	OK(tally_create_session(fixture.handle, "second", NULL));
	ck_assert_int_eq(tally_errno(fixture.handle), TALLY_OK);
	stop_daemon();
	REFUSED(tally_create_session(fixture.handle, "third", NULL), TALLY_ERR_NO_DAEMON,
		fixture.rundir);
	start_daemon(NULL);
	OK(tally_create_session(fixture.handle, "third", NULL));
}

TEST(WITH_DAEMON, a_channel_object_never_reads_or_resets_a_later_channel_with_its_id)
{
	AUTO(tally_map_channel) old = get_channel("c");
	struct tally_map_key_set *keys;
	struct tally_snapshot *snapshot;

	OK(tally_destroy_session(fixture.handle, "s"));
	stop_daemon();
	start_daemon(NULL);
	create_usual_session();
	OK(tally_session_add_value(fixture.handle, "s", "c", "k", 5));
	ck_assert_int_eq(tally_map_channel_get_keys(old, &keys), TALLY_MAP_CHANNEL_STATUS_ERROR);
	ck_assert_int_eq(tally_errno(fixture.handle), TALLY_ERR_NO_CHANNEL);
	REFUSED(tally_take_channel_snapshot(old, TALLY_SNAPSHOT_RESET, &snapshot),
		TALLY_ERR_NO_CHANNEL, "no longer exists");
	ck_assert_int_eq(total_of("c", "k"), 5);
}

TEST(WITH_DAEMON, a_parent_and_its_child_can_use_one_handle_at_once)
{
	pid_t child = fork();
	int err = 0;
	int status;

	for (int i = 0; !err && i < 50; i++)
		err = tally_session_add_value(fixture.handle, "s", "c", "k", 1);
	if (child == 0)
		_exit(err != 0);
	OK(err);
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
	ck_assert_int_eq(total_of("c", "k"), 100);
}

TEST(WITH_DAEMON, objects_outlive_their_handle)
{
	AUTO(tally_map_channel) channel = get_channel("c");
	AUTO(tally_snapshot) snapshot = NULL;
	struct tally_map_key_set *keys;

	OK(tally_session_add_value(fixture.handle, "s", "c", "k", 5));
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	tally_close(TAKE(fixture.handle));
	ck_assert_str_eq(GET(const char *, tally_map_channel_get_name, channel), "c");
	ck_assert_int_eq(tally_map_channel_get_keys(channel, &keys),
			 TALLY_MAP_CHANNEL_STATUS_ERROR);
	ck_assert_int_eq(total_in(channel_of(snapshot, 0), "k"), 5);
}

TEST(WITH_FOLDER, the_run_directory_is_the_environments_or_the_default)
{
	ck_assert_str_eq(tally_get_rundir(), fixture.rundir);
	OK(unsetenv("TALLY_RUNDIR"));
	ck_assert_str_eq(tally_get_rundir(), "/run/tally");
}
