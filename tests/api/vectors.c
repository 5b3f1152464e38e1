#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/api/peer.h"

/* The highest descriptor that every /bin/sh can name. */
#define RELAY_FD 9

static void assert_no_child_is_left(void)
{
	ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
	ck_assert_int_eq(errno, ECHILD);
}

/*
 * A reconnection takes two IDs before the request is made again: the lost one's, and a greeting's.
 */
static void answer_after_reconnecting(struct peer *peer, Rpc__Reply reply)
{
	peer->next_id += 2;
	peer_answer(peer, reply);
}

TEST(WITH_FOLDER, a_change_that_may_have_arrived_is_never_repeated)
{
	AUTO(peer) peer = peer_open();
	struct tally_snapshot *snapshot;

	peer->hang_ups = 1;
	REFUSED(tally_session_add_value(fixture.handle, "s", "c", "k", 1), TALLY_ERR_DISCONNECTED,
		"may have taken effect");
	OK(tally_connect(fixture.handle));
	peer->hang_ups = 1;
	REFUSED(tally_take_snapshot(fixture.handle, "s", TALLY_SNAPSHOT_RESET, &snapshot),
		TALLY_ERR_DISCONNECTED, "may have taken effect");
	ck_assert_int_eq(peer->requests, 2);
}

TEST(WITH_FOLDER, a_change_that_could_not_be_written_is_sent_on_a_new_connection)
{
	AUTO(peer) peer = peer_open();

	peer->broken_writes = 1;
	answer_after_reconnecting(peer, (Rpc__Reply)RPC__REPLY__INIT);
	OK(tally_session_add_value(fixture.handle, "s", "c", "k", 1));
	ck_assert_int_eq(peer->requests, 1);
	ck_assert_int_eq(peer->connections, 2);
}

TEST(WITH_FOLDER, a_question_is_asked_again_once)
{
	AUTO(peer) peer = peer_open();
	AUTO(tally_session_info_set) sessions = NULL;

	peer->hang_ups = 1;
	answer_after_reconnecting(peer,
				  REPLY(SESSIONS, sessions, &(Rpc__Sessions)RPC__SESSIONS__INIT));
	OK(tally_list_sessions(fixture.handle, &sessions));
	ck_assert_int_eq(tally_errno(fixture.handle), TALLY_OK);
	peer->hang_ups = 5;
	REFUSED(tally_list_sessions(fixture.handle, &sessions), TALLY_ERR_DISCONNECTED, "closed");
	ck_assert_int_eq(peer->requests, 4);
}

TEST(WITH_FOLDER, a_reply_may_come_a_byte_at_a_time)
{
	AUTO(peer) peer = peer_open();
	AUTO(tally_snapshot) snapshot = NULL;
	struct sample sample;

	sample_init(&sample);
	peer->piece = 1;
	peer_answer(peer, REPLY(SNAPSHOT, snapshot, &sample.snapshot));
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	ck_assert_int_eq(total_in(channel_of(snapshot, 0), "a"), 7);
}

TEST(WITH_FOLDER, vectors_from_older_and_newer_headers_work)
{
	size_t short_size = offsetof(struct tally_vector, get_fd);
	AUTO_FREE void *older = malloc(short_size);
	struct {
		struct tally_vector known;
		void *unknown;
	} newer = { peer_vector, &newer };
	AUTO(peer) peer = peer_create();

	memcpy(older, &peer_vector, short_size);
	memcpy(older, &short_size, sizeof(short_size));
	open_vector(older, peer);
	OK(tally_connect(fixture.handle));
	newer.known.size = sizeof(newer);
	open_vector(&newer.known, peer);
	ck_assert_int_eq(peer->connections, 2);
}

TEST(WITH_DAEMON, a_command_can_relay_to_the_daemon)
{
	int fd = GET(int, tally_open_socket, fixture.rundir);

	if (fd == RELAY_FD)
		fd = dup(fd);
	ck_assert_int_eq(dup2(fd, RELAY_FD), RELAY_FD);
	OK(close(fd));
	open_vector(tally_command_vector(), "cat <&9 & cat >&9; kill $! 2>/dev/null");
	OK(tally_session_add_value(fixture.handle, "s", "c", "k", 3));
	ck_assert_int_eq(total_of("c", "k"), 3);
}

TEST(WITH_FOLDER, a_command_that_is_no_relay_is_reported_and_reaped)
{
	open_fails(tally_command_vector(), "exit 3", TALLY_ERR_NO_DAEMON,
		   "before a daemon answered");
	open_fails(tally_command_vector(), "echo Welcome to this host; cat >/dev/null 2>&1",
		   TALLY_ERR_PROTOCOL, "does not speak");
	assert_no_child_is_left();
}

TEST(WITH_FOLDER, writing_to_a_command_that_has_gone_raises_no_signal)
{
	const struct tally_vector *vector = tally_command_vector();
	char reason[100];
	void *connection;
	char byte = 0;

	OK(vector->connect("true", &connection, -1, reason, sizeof(reason)));
	ck_assert_int_eq(vector->read("true", connection, &byte, 1, PATIENCE_MS), 0);
	ck_assert_int_eq(vector->write("true", connection, &byte, 1, PATIENCE_MS), -EPIPE);
	vector->close("true", connection);
	assert_no_child_is_left();
}

TEST(WITH_FOLDER, a_command_that_ignores_the_end_of_its_input_is_killed)
{
	AUTO(tally)
	handle = tally_vopen(TALLY_VERSION, TALLY_O_NODEV, NULL, tally_command_vector(),
			     "exec sleep 1000");

	OK(tally_set_timeout(handle, 1));
	ck_assert_int_eq(tally_connect(handle), TALLY_ERR_TIMEOUT);
	assert_no_child_is_left();
}

TEST(WITH_DAEMON, a_file_that_takes_the_socket_s_number_is_left_alone)
{
	int number = dup(STDIN_FILENO);
	struct stat state;

	OK(close(number));

	AUTO(tally) handle = tally_open(TALLY_VERSION, 0, NULL);

	OK(fstat(number, &state));
	ck_assert(S_ISSOCK(state.st_mode));
	OK(close(number));
	ck_assert_int_eq(open(fixture.file, O_RDWR | O_CREAT, 0600), number);
	OK(tally_session_add_value(handle, "s", "c", "k", 3));
	tally_close(TAKE(handle));
	OK(fstat(number, &state));
	ck_assert(S_ISREG(state.st_mode));
	ck_assert_int_eq(state.st_size, 0);
	ck_assert_int_eq(total_of("c", "k"), 3);
}

TEST(WITH_DAEMON, a_relative_run_directory_outlasts_chdir)
{
	OK(chdir(fixture.rundir));
	OK(setenv("TALLY_RUNDIR", ".", 1));

	AUTO(tally) handle = tally_open(TALLY_VERSION, TALLY_O_NODEV, NULL);

	OK(chdir("/"));
	OK(tally_connect(handle));
}

TEST(WITH_FOLDER, another_machine_s_users_are_named_by_their_numbers)
{
	AUTO(peer) peer = peer_create();
	AUTO(tally_snapshot) snapshot = NULL;
	struct sample sample;

	peer->hello.boot_id = "another";
	open_vector(&peer_vector, peer);
	sample_init(&sample);
	sample.session.owner_uid = 0;
	sample.session.owner_name = "";
	peer_answer(peer, REPLY(SNAPSHOT, snapshot, &sample.snapshot));
	OK(tally_take_snapshot(fixture.handle, "s", 0, &snapshot));
	ck_assert_str_eq(tally_session_info_get_owner_name(tally_snapshot_get_session(snapshot)),
			 "0");
}
