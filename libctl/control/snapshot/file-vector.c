/* Plays a daemon that holds one snapshot: writing a request queues its reply for reading. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <tally/vector.h>

#include "libctl/control/snapshot/file.h"
#include "proto/control.pb-c.h"
#include "proto/feature-bits.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"

struct server {
	Rpc__Snapshot *snapshot;
	struct frame_reader request;
	uint8_t *reply;
	size_t reply_size;
	size_t reply_read;
};

/* Each of these functions queues one reply, and gives 0 or -ENOMEM. */
static int send_reply(struct server *server, const Rpc__Reply *reply)
{
	server->reply = message_frame(reply, &server->reply_size);
	server->reply_read = 0;
	return server->reply ? 0 : -ENOMEM;
}

static int refuse(struct server *server, Rpc__Reply reply, Rpc__Status status, const char *message)
{
	reply.status = status;
	reply.message = to_wire(message);
	return send_reply(server, &reply);
}

static int refuse_session(struct server *server, Rpc__Reply reply, const char *name)
{
	char message[3 * LIMIT_NAME_LENGTH];

	snprintf(message, sizeof(message), "the snapshot file holds session '%s', not '%s'",
		 server->snapshot->session->name, name);
	return refuse(server, reply, RPC__STATUS__STATUS_NO_SESSION, message);
}

/* A file runs no filters, so it suits a client of any format. */
static int greet(struct server *server, Rpc__Reply reply, const Rpc__Hello *client)
{
	Rpc__Hello hello = RPC__HELLO__INIT;

	hello.protocol_version = PROTOCOL_VERSION;
	hello.filter_format_version = client->filter_format_version;
	hello.release = TALLY_RELEASE;
	reply.body_case = RPC__REPLY__BODY_HELLO;
	reply.hello = &hello;
	return send_reply(server, &reply);
}

static int list_sessions(struct server *server, Rpc__Reply reply, const char *name)
{
	Rpc__Sessions sessions = RPC__SESSIONS__INIT;

	if (*name && strcmp(name, server->snapshot->session->name) != 0)
		return refuse_session(server, reply, name);
	sessions.n_sessions = 1;
	sessions.sessions = &server->snapshot->session;
	reply.body_case = RPC__REPLY__BODY_SESSIONS;
	reply.sessions = &sessions;
	return send_reply(server, &reply);
}

static int send_snapshot(struct server *server, Rpc__Reply reply, Rpc__Snapshot *snapshot)
{
	reply.body_case = RPC__REPLY__BODY_SNAPSHOT;
	reply.snapshot = snapshot;
	return send_reply(server, &reply);
}

static int send_channel(struct server *server, Rpc__Reply reply, Rpc__ChannelValues *channel)
{
	Rpc__Snapshot snapshot = *server->snapshot;

	snapshot.n_channels = 1;
	snapshot.channels = &channel;
	return send_snapshot(server, reply, &snapshot);
}

static int send_channel_without_values(struct server *server, Rpc__Reply reply,
				       Rpc__ChannelValues channel)
{
	AUTO_FREE Rpc__Group *groups = calloc(channel.n_groups + 1, sizeof(*groups));
	AUTO_FREE Rpc__Group **pointers = calloc(channel.n_groups + 1, sizeof(void *));

	if (!groups || !pointers)
		return -ENOMEM;
	for (size_t i = 0; i < channel.n_groups; i++) {
		Rpc__Group *group = pointers[i] = &groups[i];

		*group = *channel.groups[i];
		group->n_key_indices = group->n_cpus = group->n_values = group->n_overflows = 0;
		group->n_detail_keys = group->n_details = 0;
		group->n_detail_values = group->n_detail_tags = 0;
	}
	channel.groups = pointers;
	return send_channel(server, reply, &channel);
}

static bool keep_only_group(Rpc__ChannelValues *channel, uint64_t id)
{
	for (size_t i = 0; i < channel->n_groups; i++) {
		if (channel->groups[i]->id == id) {
			channel->groups += i;
			channel->n_groups = 1;
			channel->n_drops = 0;
			return true;
		}
	}
	return false;
}

/* @channel is a shallow copy, to be cut down to what was asked for. */
static int read_channel(struct server *server, Rpc__Reply reply, const Rpc__Read *request,
			Rpc__ChannelValues channel)
{
	if (request->group_id && !keep_only_group(&channel, request->group_id))
		return refuse(server, reply, RPC__STATUS__STATUS_NO_GROUP,
			      "the snapshot file has no such group");
	if (request->omit_keys)
		channel.n_keys = channel.n_metrics = channel.n_series_metrics =
			channel.n_overflow_series = channel.label_values.len = 0;
	return request->omit_values ? send_channel_without_values(server, reply, channel)
				    : send_channel(server, reply, &channel);
}

static int read_snapshot(struct server *server, Rpc__Reply reply, const Rpc__Read *request)
{
	Rpc__Snapshot *snapshot = server->snapshot;

	if (request->reset)
		return refuse(server, reply, RPC__STATUS__STATUS_UNSUPPORTED,
			      "a snapshot file is read-only, so its values cannot be reset");
	if (!request->channel_id)
		return strcmp(request->session, snapshot->session->name) == 0
			       ? send_snapshot(server, reply, snapshot)
			       : refuse_session(server, reply, request->session);
	for (size_t i = 0; i < snapshot->n_channels; i++)
		if (snapshot->channels[i]->channel_id == request->channel_id)
			return read_channel(server, reply, request, *snapshot->channels[i]);
	return refuse(server, reply, RPC__STATUS__STATUS_NO_CHANNEL,
		      "the snapshot file has no such channel");
}

static int serve(struct server *server, const Rpc__Request *request)
{
	Rpc__Reply reply = RPC__REPLY__INIT;

	reply.id = request->id;
	switch (request->body_case) {
	case RPC__REQUEST__BODY_HELLO:
		return greet(server, reply, request->hello);
	case RPC__REQUEST__BODY_LIST_SESSIONS:
		return list_sessions(server, reply, request->list_sessions->name);
	case RPC__REQUEST__BODY_READ:
		return read_snapshot(server, reply, request->read);
	default:
		return refuse(server, reply, RPC__STATUS__STATUS_UNSUPPORTED,
			      "a snapshot file is read-only, and holds nothing but one session's "
			      "channels and values");
	}
}

static ssize_t file_write(void *arg, void *connection, const void *data, size_t size,
			  int timeout_ms)
{
	struct server *server = connection;
	uint8_t *place;
	ssize_t room = frame_reader_room(&server->request, &place);
	size_t count = size < (size_t)room ? size : (size_t)room;

	(void)arg;
	(void)timeout_ms;
	/* Nothing changes while the caller waits, so it may as well not. */
	if (server->reply)
		return -ETIMEDOUT;
	if (room < 0)
		return room;
	memcpy(place, data, count);

	int err = frame_reader_advance(&server->request, count, LIMIT_CONTROL_REQUEST);

	room = err ? err : frame_reader_room(&server->request, &place);
	if (room < 0)
		return room;
	if (!room) {
		AUTO_MESSAGE Rpc__Request *request =
			message_take(&server->request, &rpc__request__descriptor);

		err = request ? serve(server, request) : -errno;
	}
	return err ? err : (ssize_t)count;
}

static ssize_t file_read(void *arg, void *connection, void *buffer, size_t size, int timeout_ms)
{
	struct server *server = connection;
	size_t left = server->reply_size - server->reply_read;
	size_t count = size < left ? size : left;

	(void)arg;
	(void)timeout_ms;
	if (!server->reply)
		return -ETIMEDOUT;
	memcpy(buffer, server->reply + server->reply_read, count);
	server->reply_read += count;
	if (count == left)
		free(TAKE(server->reply));
	return (ssize_t)count;
}

static enum tally_error file_open(void *arg, void **connection, int timeout_ms, char *reason,
				  size_t reason_size)
{
	struct fault failure;

	(void)timeout_ms;
	if (!arg || !*(const char *)arg) {
		snprintf(reason, reason_size, "no snapshot file is named");
		return TALLY_ERR_INVALID;
	}
	AUTO_FREE struct server *server = calloc(1, sizeof(*server));

	if (!server)
		return TALLY_ERR_NO_MEMORY;
	enum tally_error err = snapshot_file_load(arg, &server->snapshot, &failure);

	if (err)
		snprintf(reason, reason_size, "%s", failure.message);
	else
		*connection = TAKE(server);
	return err;
}

static void file_close(void *arg, void *connection)
{
	AUTO_FREE struct server *server = connection;

	(void)arg;
	message_free(server->snapshot);
	frame_reader_clear(&server->request);
	free(server->reply);
}

const struct tally_vector *tally_file_vector(void)
{
	static const struct tally_vector vector = {
		.size = sizeof(vector),
		.connect = file_open,
		.read = file_read,
		.write = file_write,
		.close = file_close,
	};

	return &vector;
}
