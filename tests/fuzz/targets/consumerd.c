/*
 * The input's parts are what a session daemon sends to a new consumer, which has to stop cleanly.
 */
#include <pthread.h>
#include <sys/socket.h>

#include "consumerd/server/server.h"
#include "proto/consumer.pb-c.h"
#include "proto/rundir.h"
#include "tests/fuzz/support/parts.h"
#include "tests/fuzz/support/segment-file.h"
#include "tests/fuzz/support/talk.h"

enum {
	TAG_REQUEST = 1,
	TAG_REQUEST_WITH_SEGMENT,
	TAG_SEGMENT_WRITE,
	TAG_LAST_BYTES
};

static void *serve(void *listener)
{
	REQUIRE(server_run(*(int *)listener, true) == 0);
	return NULL;
}

/* A sum of 2^26 keys rightly reserves gigabytes, which libFuzzer takes for a fault. */
static bool asks_for_huge_sum(const Consumer__Request *request)
{
	if (!request || request->body_case != CONSUMER__REQUEST__BODY_READ)
		return false;
	for (size_t i = 0; i < request->read->n_sums; i++)
		if ((request->read->sums[i]->fixed_slot_count |
		     request->read->sums[i]->column_count) >>
		    18)
			return true;
	return false;
}

/* Waits for the reply if one is due, so that the request is not cut short by the next. */
static void request(int socket, struct bytes message, int fd)
{
	AUTO_TALK Consumer__Request *parsed =
		consumer__request__unpack(NULL, message.size, message.data);

	if (asks_for_huge_sum(parsed))
		return;
	talk_send(socket, message, fd);
	while (parsed && parsed->id) {
		AUTO_TALK Consumer__Reply *reply =
			talk_receive(socket, &consumer__reply__descriptor, NULL);

		if (!reply || reply->id == parsed->id)
			return;
	}
}

static void play(struct bytes input)
{
	AUTO_CLOSE int socket = talk_connect(RUNDIR_CONSUMER_SOCKET);
	AUTO_CLOSE int segment = segment_file_create(SEGMENT_ONE_AREA);

	for (struct part part; part_take(&input, &part);) {
		if (part.tag == TAG_REQUEST || part.tag == TAG_REQUEST_WITH_SEGMENT)
			request(socket, part.bytes, part.tag == TAG_REQUEST ? -1 : segment);
		else if (part.tag == TAG_SEGMENT_WRITE)
			segment_file_write(segment, part.bytes);
		else if (part.tag == TAG_LAST_BYTES)
			send(socket, part.bytes.data, part.bytes.size, MSG_NOSIGNAL);
		if (part.tag == TAG_LAST_BYTES)
			return;
	}
}

static void serve_input(struct bytes input)
{
	int listener = rundir_listen(rundir_path(), RUNDIR_CONSUMER_SOCKET, 0600);
	pthread_t thread;

	REQUIRE(listener >= 0 && pthread_create(&thread, NULL, serve, &listener) == 0);
	play(input);
	pthread_join(thread, NULL);
	close(listener);
}

void fuzz_one(struct bytes input)
{
	run_without_leaking(serve_input, input);
}
