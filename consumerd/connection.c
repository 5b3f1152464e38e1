#include "consumerd/connection.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/scoped.h"

/* The longest requests list sources, and this is room for millions. */
#define LIMIT_REQUEST (16u << 20)

/* Then signals and finished work get their turn. */
#define RECEIVES_PER_TURN 256

/*
 * Waking up costs more than taking a descriptor, and competes with the process that is attaching.
 * A turn with many receives is followed by no nap, so that the socket does not fill.
 */
#define NAP_MS 2
#define MOST_RECEIVES_BEFORE_NAP 128

struct packet {
	STAILQ_ENTRY(packet) link;
	uint64_t source; /* that it is a part of, or 0 */
	int fd;          /* goes with the first byte; or -1 */
	size_t size;
	size_t sent;
	uint8_t bytes[];
};

/* A frame is received exactly to its end, so that descriptors stay with the frame they came on. */
struct incoming {
	uint8_t header[FRAME_HEADER_SIZE];
	uint8_t *body; /* NULL until the header is complete */
	uint32_t body_size;
	size_t received; /* of the header, and then of the body */
	struct frame_fds fds;
};

struct connection {
	uv_poll_t poll;
	uv_timer_t nap;
	int closing_handles;
	bool may_nap; /* by the latest frame */
	int socket;   /* -1 once closed */
	bool waits_to_send;
	const struct connection_handlers *handlers;
	void *owner;
	struct incoming incoming;
	STAILQ_HEAD(, packet) outgoing;
};

static void on_ready(uv_poll_t *poll, int status, int events);

struct packet *packet_new(const ProtobufCMessage *message)
{
	size_t size = frame_size(message);
	struct packet *packet = malloc(sizeof(*packet) + size);

	if (!packet)
		return NULL;
	*packet = (struct packet){ .fd = -1, .size = size };
	frame_pack(message, packet->bytes);
	return packet;
}

void packet_lend(struct packet *packet, uint64_t source, int fd)
{
	packet->source = source;
	packet->fd = fd;
}

void connection_withdraw(struct connection *connection, uint64_t source)
{
	STAILQ_HEAD(, packet) kept = STAILQ_HEAD_INITIALIZER(kept);

	for (struct packet *packet; (packet = STAILQ_FIRST(&connection->outgoing));) {
		STAILQ_REMOVE_HEAD(&connection->outgoing, link);
		if (source && packet->source == source && !packet->sent)
			free(packet);
		else
			STAILQ_INSERT_TAIL(&kept, packet, link);
	}
	STAILQ_CONCAT(&connection->outgoing, &kept);
}

static void drop_first_packet(struct connection *connection)
{
	struct packet *packet = STAILQ_FIRST(&connection->outgoing);

	STAILQ_REMOVE_HEAD(&connection->outgoing, link);
	free(packet);
}

static void watch_socket(struct connection *connection)
{
	uv_poll_start(&connection->poll,
		      UV_READABLE | (connection->waits_to_send ? UV_WRITABLE : 0), on_ready);
}

static void flush(struct connection *connection)
{
	for (struct packet *packet; (packet = STAILQ_FIRST(&connection->outgoing));) {
		struct frame_fds fds = { .count = packet->fd >= 0 && !packet->sent,
					 .fds[0] = packet->fd };
		ssize_t sent = frame_try_send(connection->socket, packet->bytes + packet->sent,
					      packet->size - packet->sent, &fds);

		if (sent == -EAGAIN)
			break;
		/* Receiving then ends the connection, after the requests that have already come. */
		if (sent < 0)
			shutdown(connection->socket, SHUT_RDWR);
		else
			packet->sent += sent;
		if (sent < 0 || packet->sent == packet->size)
			drop_first_packet(connection);
	}
	bool waited = connection->waits_to_send;

	connection->waits_to_send = !STAILQ_EMPTY(&connection->outgoing);
	if (connection->waits_to_send != waited)
		watch_socket(connection);
}

void connection_send(struct connection *connection, struct packet *packet)
{
	STAILQ_INSERT_TAIL(&connection->outgoing, packet, link);
	if (!connection->waits_to_send)
		flush(connection);
}

static void incoming_reset(struct incoming *incoming)
{
	free(TAKE(incoming->body));
	frame_close_fds(&incoming->fds);
	incoming->received = 0;
}

static int begin_body(struct incoming *incoming)
{
	int err = frame_parse_header(incoming->header, LIMIT_REQUEST, &incoming->body_size);

	if (err)
		return err;
	incoming->received = 0;
	incoming->body = malloc(incoming->body_size + 1); /* An empty one is not NULL either. */
	return incoming->body ? 0 : -ENOMEM;
}

/* 0 after any progress; -EAGAIN for none; -ECONNRESET at the end of the stream. */
static int receive(struct connection *connection)
{
	struct incoming *incoming = &connection->incoming;
	uint8_t *part = incoming->body ? incoming->body : incoming->header;
	size_t size = incoming->body ? incoming->body_size : FRAME_HEADER_SIZE;
	ssize_t received = frame_try_receive(connection->socket, part + incoming->received,
					     size - incoming->received, &incoming->fds);

	if (received <= 0)
		return received ? (int)received : -ECONNRESET;
	incoming->received += received;
	int err = !incoming->body && incoming->received == size ? begin_body(incoming) : 0;

	if (err || !incoming->body || incoming->received < incoming->body_size)
		return err;
	connection->may_nap = false;
	err = connection->handlers->frame(connection->owner, incoming->body, incoming->body_size,
					  &incoming->fds);
	incoming_reset(incoming);
	return err;
}

void connection_allow_nap(struct connection *connection)
{
	connection->may_nap = true;
}

static void on_nap_over(uv_timer_t *timer)
{
	watch_socket(timer->data);
}

static void consider_nap(struct connection *connection, size_t receives)
{
	if (!connection->may_nap || connection->waits_to_send || connection->incoming.received ||
	    receives > MOST_RECEIVES_BEFORE_NAP)
		return;
	uv_poll_stop(&connection->poll);
	uv_timer_start(&connection->nap, on_nap_over, NAP_MS, 0);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
	struct connection *connection = poll->data;
	/* libuv stops polling a socket with an error, whose last requests still have to be read. */
	bool last_turn = status < 0;
	size_t receives = 0;
	int err = 0;

	if (events & UV_WRITABLE)
		flush(connection);
	for (; !err && (last_turn || receives < RECEIVES_PER_TURN); receives++) {
		err = receive(connection);
		if (connection->socket < 0)
			return;
	}
	if (last_turn || (err && err != -EAGAIN))
		connection->handlers->ended(connection->owner, err == -ECONNRESET ? 0 : err);
	else
		consider_nap(connection, receives);
}

int connection_new(uv_loop_t *loop, int socket, const struct connection_handlers *handlers,
		   void *owner, struct connection **out)
{
	AUTO_CLOSE int fd = socket;
	AUTO_FREE struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return -ENOMEM;
	int err = uv_poll_init(loop, &connection->poll, fd);

	if (err)
		return err;
	uv_timer_init(loop, &connection->nap);
	connection->nap.data = connection;
	connection->poll.data = connection;
	connection->socket = take_fd(&fd);
	connection->handlers = handlers;
	connection->owner = owner;
	STAILQ_INIT(&connection->outgoing);
	watch_socket(connection);
	*out = TAKE(connection);
	return 0;
}

static void on_closed(uv_handle_t *handle)
{
	struct connection *connection = handle->data;

	if (--connection->closing_handles)
		return;
	incoming_reset(&connection->incoming);
	while (!STAILQ_EMPTY(&connection->outgoing))
		drop_first_packet(connection);
	free(connection);
}

void connection_close(struct connection *connection)
{
	connection->closing_handles = 2;
	uv_close((uv_handle_t *)&connection->nap, on_closed);
	uv_close((uv_handle_t *)&connection->poll, on_closed);
	close(take_fd(&connection->socket));
}
