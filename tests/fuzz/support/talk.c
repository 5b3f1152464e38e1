#include "tests/fuzz/support/talk.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/fixed-limits.h"
#include "proto/rundir.h"

/* After this, a daemon is taken to hang. */
#define PATIENCE_MS 30000

int talk_connect(const char *name)
{
	int socket = rundir_connect(rundir_path(), name, PATIENCE_MS);

	REQUIRE(socket >= 0);
	return socket;
}

static void send_bytes(int socket, const void *data, size_t size, const struct frame_fds *fds)
{
	REQUIRE(frame_send(socket, data, size, fds, frame_deadline_in(PATIENCE_MS)) != -ETIMEDOUT);
}

void talk_send(int socket, struct bytes message, int fd)
{
	AUTO_FREE char *frame = malloc(FRAME_HEADER_SIZE + message.size);
	struct frame_fds fds = { .count = fd >= 0, .fds[0] = fd };
	uint32_t length = htole32(message.size);

	REQUIRE(frame);
	memcpy(mempcpy(stpcpy(frame, "TLY1"), &length, sizeof(length)), message.data, message.size);
	send_bytes(socket, frame, FRAME_HEADER_SIZE + message.size, &fds);
}

void talk_send_message(int socket, const ProtobufCMessage *message)
{
	AUTO_FREE uint8_t *frame = malloc(frame_size(message));

	REQUIRE(frame);
	frame_pack(message, frame);
	send_bytes(socket, frame, frame_size(message), NULL);
}

static bool receive_bytes(int socket, void *data, size_t size, struct frame_fds *fds)
{
	int err = frame_receive(socket, data, size, fds, frame_deadline_in(PATIENCE_MS));

	REQUIRE(err != -ETIMEDOUT);
	return !err;
}

void *talk_receive(int socket, const ProtobufCMessageDescriptor *type, struct frame_fds *fds)
{
	uint8_t header[FRAME_HEADER_SIZE];
	uint32_t length;

	if (!receive_bytes(socket, header, sizeof(header), fds))
		return NULL;
	REQUIRE(frame_parse_header(header, LIMIT_REPLY, &length) == 0);

	AUTO_FREE uint8_t *body = malloc((size_t)length + 1);

	REQUIRE(body);
	if (!receive_bytes(socket, body, length, fds))
		return NULL;

	ProtobufCMessage *message = protobuf_c_message_unpack(type, NULL, length, body);

	REQUIRE(message);
	return message;
}

void talk_free(void *pointer_to_message)
{
	protobuf_c_message_free_unpacked(*(ProtobufCMessage **)pointer_to_message, NULL);
}

void talk_raw(const char *name, struct bytes stream, const ProtobufCMessageDescriptor *reply_type)
{
	AUTO_CLOSE int socket = talk_connect(name);

	send_bytes(socket, stream.data, stream.size, NULL);
	shutdown(socket, SHUT_WR);
	for (void *reply; (reply = talk_receive(socket, reply_type, NULL));)
		talk_free(&reply);
}
