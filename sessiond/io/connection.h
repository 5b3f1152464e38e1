/*
 * Frames over a non-blocking socket.
 *
 * A peer gets no further frame read while its last one is being worked on or its replies are piling
 * up, so each has at most one request and one reply in the daemon, and a slow one delays only
 * itself.
 */
#pragma once

#include <stdbool.h>
#include <urcu/list.h>
#include <uv.h>

#include "proto/frame.h"
#include "sessiond/model/quota.h"

struct connection;

struct connection_handler {
	uint32_t frame_limit;

	/* For a trusted peer that has many requests under way: keep reading whatever is queued. */
	bool duplex;

	void (*frame)(struct connection *connection, const uint8_t *message, size_t size);

	/* Optional: a last word after what frame_parse_header() refused, or after -EDQUOT. */
	void (*bad_frame)(struct connection *connection, int err, uint32_t length);

	/* Optional: frames that had to wait have all been sent. */
	void (*drained)(struct connection *connection);

	/*
	 * Never called from inside another connection_ function. The memory is the owner's again.
	 */
	void (*closed)(struct connection *connection);
};

/* Part of its owner. */
struct connection {
	uv_poll_t poll;
	int fd;
	const struct connection_handler *handler;

	/* Both optional. The first pays for buffers; the second leads to connection_deliver(). */
	struct account *account;
	void (*frame_ready)(struct connection *connection);

	/* Optional, for a trusted peer: where descriptors that come with its frames go. */
	struct frame_fds *received_fds;

	uint8_t header[FRAME_HEADER_SIZE];
	size_t received;
	uint32_t length;
	uint8_t *message;
	struct receipt message_receipt;

	struct cds_list_head output;
	size_t output_size;
	bool lost_output; /* something that was to be sent never was */

	unsigned int holds;
	int events;
	bool finishing;
	bool closing;
};

/* Takes @fd unless it fails. */
int connection_open(struct connection *connection, uv_loop_t *loop, int fd,
		    const struct connection_handler *handler);

/* Takes a frame that is there already, without a trip through the loop. */
void connection_poke(struct connection *connection);

/* Gives the handler the frame that was ready, unless the connection is closing. */
void connection_deliver(struct connection *connection);

/* -EDQUOT if the account has no room to buffer @message. Sending does not ask. */
int connection_check_room(const struct connection *connection, const ProtobufCMessage *message);

/*
 * A connection that cannot send closes. @fds, which may be NULL, stay the caller's. A frame with
 * more than one has to go at once. A frame with one can wait, and takes no copy, since descriptors
 * may be short; so the caller has to withdraw it before closing it, which drops the frame if it is
 * still here.
 */
void connection_send(struct connection *connection, const ProtobufCMessage *message,
		     const struct frame_fds *fds);
void connection_withdraw(struct connection *connection, int fd);

/* Drops the frames that have not begun to go. */
void connection_retract(struct connection *connection);

/* While it is held, a connection is neither read nor written, and stays in memory. */
void connection_hold(struct connection *connection);
void connection_release(struct connection *connection);

/* Whether the peer can no longer get a reply. Closing only its sending side does not count. */
bool connection_is_abandoned(const struct connection *connection);

/* The first closes once all is sent; the second now. */
void connection_finish(struct connection *connection);
void connection_close(struct connection *connection);
