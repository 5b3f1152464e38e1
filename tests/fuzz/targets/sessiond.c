/*
 * The input's parts are what clients and an application do to a new session daemon. Every request
 * has to get a sound reply, and the daemon has to stop with nothing left open. Its successor has to
 * find the same sessions and triggers in the journal.
 */
#include <string.h>

#include "proto/attach.pb-c.h"
#include "proto/rundir.h"
#include "tests/fuzz/support/live-daemon.h"
#include "tests/fuzz/support/parts.h"
#include "tests/fuzz/support/segment-file.h"

enum {
	TAG_CONTROL = 1,
	TAG_ATTACH,
	TAG_CONTROL_STREAM,
	TAG_ATTACH_STREAM,
	TAG_SEGMENT_WRITE
};

struct peers {
	int control;
	int segment; /* the last that the application was given */
};

static void request(struct peers *peers, struct bytes message)
{
	talk_send(peers->control, message, -1);

	AUTO_TALK Rpc__Reply *reply = live_daemon_await(peers->control);

	REQUIRE(reply);
	/* That may be the daemon's last word on this connection. */
	if (reply->status && !reply->id) {
		close(peers->control);
		peers->control = talk_connect(RUNDIR_CONTROL_SOCKET);
	}
}

static void attach(struct peers *peers, struct bytes message)
{
	AUTO_CLOSE int socket = talk_connect(RUNDIR_ATTACH_SOCKET);
	struct frame_fds fds = { 0 };

	talk_send(socket, message, -1);

	AUTO_TALK Attach__Reply *reply = talk_receive(socket, &attach__reply__descriptor, &fds);

	if (reply && !reply->error) {
		AUTO_TALK Attach__Plan *plan =
			attach__plan__unpack(NULL, reply->plan.len, reply->plan.data);

		REQUIRE(plan && fds.count >= 1 && fds.count <= 1 + reply->n_segments);
	}
	if (fds.count > 1) {
		auto_close(&peers->segment);
		peers->segment = fds.fds[--fds.count];
	}
	frame_close_fds(&fds);
}

static void play(struct bytes input)
{
	struct peers peers = { .control = talk_connect(RUNDIR_CONTROL_SOCKET), .segment = -1 };

	for (struct part part; part_take(&input, &part);) {
		if (part.tag == TAG_CONTROL)
			request(&peers, part.bytes);
		else if (part.tag == TAG_ATTACH)
			attach(&peers, part.bytes);
		else if (part.tag == TAG_CONTROL_STREAM)
			talk_raw(RUNDIR_CONTROL_SOCKET, part.bytes, &rpc__reply__descriptor);
		else if (part.tag == TAG_ATTACH_STREAM)
			talk_raw(RUNDIR_ATTACH_SOCKET, part.bytes, &attach__reply__descriptor);
		else if (part.tag == TAG_SEGMENT_WRITE && peers.segment >= 0)
			segment_file_write(peers.segment, part.bytes);
	}
	close(peers.control);
	auto_close(&peers.segment);
}

static void serve_input(struct bytes input)
{
	struct live_daemon daemon;

	live_daemon_forget();
	REQUIRE(live_daemon_start(&daemon));
	play(input);

	AUTO_FREE char *before = live_daemon_survey();

	live_daemon_stop(&daemon);
	REQUIRE(live_daemon_start(&daemon));

	AUTO_FREE char *after = live_daemon_survey();

	live_daemon_stop(&daemon);
	REQUIRE(strcmp(before, after) == 0);
}

void fuzz_one(struct bytes input)
{
	run_without_leaking(serve_input, input);
}
