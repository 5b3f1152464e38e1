#include "sessiond/io/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <urcu/compiler.h>

/* Never refused, so that a user whose buffers are full can still say things and be told why. */
#define SMALL_FRAME_SIZE 4096

struct output {
	struct cds_list_head link;
	int fd; /* goes with the first byte; or -1 */
	size_t size;
	size_t sent;
	struct receipt receipt;
	uint8_t bytes[];
};

/* 0 once all of it is sent. */
static int output_try(struct output *output, int socket, const struct frame_fds *fds)
{
	ssize_t sent = frame_try_send(socket, output->bytes + output->sent,
				      output->size - output->sent, output->sent ? NULL : fds);

	if (sent < 0)
		return (int)sent;
	output->sent += sent;
	return output->sent == output->size ? 0 : -EAGAIN;
}

static void on_handle_closed(uv_handle_t *handle)
{
	struct connection *connection = handle->data;
	struct output *output;
	struct output *next;

	cds_list_for_each_entry_safe (output, next, &connection->output, link) {
		connection->lost_output = true;
		quota_refund(&output->receipt);
		free(output);
	}
	quota_refund(&connection->message_receipt);
	free(connection->message);
	close(connection->fd);
	connection->handler->closed(connection);
}

static bool wants_input(const struct connection *connection)
{
	return !connection->closing && !connection->finishing && !connection->holds &&
	       (connection->handler->duplex || !connection->output_size);
}

static void on_ready(uv_poll_t *poll, int status, int events);

/* Brings the handle in line with the connection's state. */
static void settle(struct connection *connection)
{
	uv_handle_t *handle = (uv_handle_t *)&connection->poll;
	int events = wants_input(connection) ? UV_READABLE : 0;

	if (uv_is_closing(handle))
		return;
	if (!connection->holds &&
	    (connection->closing || (connection->finishing && !connection->output_size))) {
		connection->closing = true;
		uv_close(handle, on_handle_closed);
		return;
	}
	if (!connection->holds && connection->output_size)
		events |= UV_WRITABLE;
	if (events != connection->events) {
		connection->events = events;
		uv_poll_start(&connection->poll, events, on_ready);
	}
}

static void dequeue(struct connection *connection, struct output *output)
{
	connection->output_size -= output->size;
	cds_list_del(&output->link);
	quota_refund(&output->receipt);
	free(output);
}

static void flush(struct connection *connection)
{
	struct output *output;
	struct output *next;

	cds_list_for_each_entry_safe (output, next, &connection->output, link) {
		if (connection->holds || connection->closing)
			return;

		struct frame_fds fds = { .count = output->fd >= 0, .fds[0] = output->fd };
		int err = output_try(output, connection->fd, &fds);

		connection->closing = err && err != -EAGAIN;
		if (err)
			return;
		dequeue(connection, output);
	}
}

/* 0 once @size bytes are there, of which @done were before. */
static int fill(struct connection *connection, uint8_t *bytes, size_t done, size_t size)
{
	ssize_t received = done < size ? frame_try_receive(connection->fd, bytes + done,
							   size - done, connection->received_fds)
				       : 0;

	if (received < 0)
		return (int)received;
	connection->received += received;
	if (done + received == size)
		return 0;
	return received ? -EAGAIN : -ECONNRESET;
}

static int check_room(const struct connection *connection, size_t size)
{
	if (!connection->account || size <= SMALL_FRAME_SIZE)
		return 0;
	return quota_check(connection->account, RESOURCE_BUFFER_MEMORY, size);
}

int connection_check_room(const struct connection *connection, const ProtobufCMessage *message)
{
	return check_room(connection, frame_size(message));
}

static void charge(const struct connection *connection, struct receipt *receipt, size_t size)
{
	if (connection->account)
		quota_force(receipt, connection->account, RESOURCE_BUFFER_MEMORY, size);
}

static int receive_header(struct connection *connection)
{
	const struct connection_handler *handler = connection->handler;
	int err = fill(connection, connection->header, connection->received, FRAME_HEADER_SIZE);

	if (err)
		return err;
	err = frame_parse_header(connection->header, handler->frame_limit, &connection->length);
	if (!err)
		err = check_room(connection, connection->length);
	if (err) {
		if (handler->bad_frame)
			handler->bad_frame(connection, err, connection->length);
		connection->finishing = true;
		return -EAGAIN;
	}
	charge(connection, &connection->message_receipt, connection->length);
	connection->message = malloc(connection->length + 1);
	return connection->message ? 0 : -ENOMEM;
}

static void receive(struct connection *connection)
{
	int err = connection->message ? 0 : receive_header(connection);

	if (!err)
		err = fill(connection, connection->message,
			   connection->received - FRAME_HEADER_SIZE, connection->length);
	if (err) {
		connection->closing |= err != -EAGAIN;
		return;
	}
	(connection->frame_ready ? connection->frame_ready : connection_deliver)(connection);
}

void connection_deliver(struct connection *connection)
{
	if (!connection->closing)
		connection->handler->frame(connection, connection->message, connection->length);
	quota_refund(&connection->message_receipt);
	free(connection->message);
	connection->message = NULL;
	connection->received = 0;
}

/* One frame per turn of the loop, so that a flood waits in line with everybody else. */
static void on_ready(uv_poll_t *poll, int status, int events)
{
	struct connection *connection = poll->data;

	(void)events;
	connection->closing |= status < 0;
	if (connection->output_size) {
		flush(connection);
		if (!connection->output_size && connection->handler->drained)
			connection->handler->drained(connection);
	}
	connection_poke(connection);
}

void connection_poke(struct connection *connection)
{
	if (wants_input(connection))
		receive(connection);
	settle(connection);
}

int connection_open(struct connection *connection, uv_loop_t *loop, int fd,
		    const struct connection_handler *handler)
{
	*connection = (struct connection){ .fd = fd, .handler = handler };
	CDS_INIT_LIST_HEAD(&connection->output);

	int err = uv_poll_init(loop, &connection->poll, fd);

	if (err)
		return err;
	connection->poll.data = connection;
	settle(connection);
	return 0;
}

static int enqueue(struct connection *connection, const ProtobufCMessage *message,
		   const struct frame_fds *fds)
{
	size_t size = frame_size(message);
	struct output *output = malloc(sizeof(*output) + size);
	int err = -EAGAIN;

	if (!output)
		return -ENOMEM;
	*output = (struct output){ .size = size, .fd = fds && fds->count ? fds->fds[0] : -1 };
	frame_pack(message, output->bytes);
	if (!connection->holds && !connection->output_size)
		err = output_try(output, connection->fd, fds);
	if (err == -EAGAIN && fds && fds->count > 1 && !output->sent)
		err = -ENOBUFS;
	if (err != -EAGAIN) {
		free(output);
		return err;
	}
	charge(connection, &output->receipt, size);
	cds_list_add_tail(&output->link, &connection->output);
	connection->output_size += size;
	return 0;
}

void connection_send(struct connection *connection, const ProtobufCMessage *message,
		     const struct frame_fds *fds)
{
	if (connection->closing || enqueue(connection, message, fds)) {
		connection->lost_output = true;
		connection->closing = true;
	}
	settle(connection);
}

void connection_withdraw(struct connection *connection, int fd)
{
	struct output *output;
	struct output *next;

	cds_list_for_each_entry_safe (output, next, &connection->output, link)
		if (output->fd == fd && !output->sent)
			dequeue(connection, output);
}

void connection_retract(struct connection *connection)
{
	connection_withdraw(connection, -1);
}

void connection_hold(struct connection *connection)
{
	connection->holds++;
	settle(connection);
}

void connection_release(struct connection *connection)
{
	connection->holds--;
	flush(connection);
	settle(connection);
}

bool connection_is_abandoned(const struct connection *connection)
{
	struct pollfd watch = { .fd = connection->fd };

	return connection->closing || (poll(&watch, 1, 0) > 0 && (watch.revents & POLLHUP));
}

void connection_finish(struct connection *connection)
{
	connection->finishing = true;
	settle(connection);
}

void connection_close(struct connection *connection)
{
	connection->closing = true;
	settle(connection);
}
