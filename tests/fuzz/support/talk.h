/* The client's side of a daemon's socket in the scratch directory. */
#pragma once

#include "proto/frame.h"
#include "tests/fuzz/support/fuzz.h"

int talk_connect(const char *name);

/* A daemon may hang up on bad input at any time, so sending reports nothing. @fd may be -1. */
void talk_send(int socket, struct bytes message, int fd);
void talk_send_message(int socket, const ProtobufCMessage *message);

/* The next frame, which has to be of that type, or NULL once the daemon has hung up. */
void *talk_receive(int socket, const ProtobufCMessageDescriptor *type, struct frame_fds *fds);
void talk_free(void *pointer_to_message);
#define AUTO_TALK __attribute__((cleanup(talk_free)))

/* Sends @stream as it is on a new connection, and requires that only whole frames come back. */
void talk_raw(const char *name, struct bytes stream, const ProtobufCMessageDescriptor *reply_type);
