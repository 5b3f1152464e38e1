/* Frames on one socket, without ever blocking the loop. */
#pragma once

#include <uv.h>

#include "proto/frame.h"

struct connection;

/* A message, packed for sending. free() frees it. */
struct packet;

struct connection_handlers {
	/* 0, or -errno to end the connection. It may take descriptors out of @fds. */
	int (*frame)(void *owner, const uint8_t *bytes, size_t size, struct frame_fds *fds);

	/* @err is 0 if the peer hung up. The owner has to close the connection. */
	void (*ended)(void *owner, int err);
};

/* Takes @socket, also on failure. */
int connection_new(uv_loop_t *loop, int socket, const struct connection_handlers *handlers,
		   void *owner, struct connection **out);

/* Safe inside a handler, and no other is called afterwards. What was not yet sent is dropped. */
void connection_close(struct connection *connection);

/* On any thread. NULL if out of memory. */
struct packet *packet_new(const ProtobufCMessage *message);

/* @fd, or -1, goes with @packet. It is only borrowed: withdraw @source before closing it. */
void packet_lend(struct packet *packet, uint64_t source, int fd);
void connection_withdraw(struct connection *connection, uint64_t source);

/* For a frame handler: nobody waits for this frame, so more like it may gather for a moment. */
void connection_allow_nap(struct connection *connection);

/* Takes @packet. Calls no handler. */
void connection_send(struct connection *connection, struct packet *packet);
