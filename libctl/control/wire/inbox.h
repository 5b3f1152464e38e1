/* Collects one frame from pieces of any size, and never asks for a byte of the next. */
#pragma once

#include "proto/frame.h"

/* Starts out as all zeros. */
struct inbox {
	uint8_t header[FRAME_HEADER_SIZE];
	uint8_t *body;
	uint32_t length;
	size_t filled; /* of header and body together */
};

/* Where the next bytes go, and how many are wanted there: 0 once the frame is whole. */
size_t inbox_room(struct inbox *inbox, uint8_t **place);

/* Takes note of @count bytes put there. Fails with -EPROTO, -EMSGSIZE or -ENOMEM. */
int inbox_advance(struct inbox *inbox, size_t count, uint32_t limit);

/* Unpacks a whole frame as message_unpack() does, and empties the inbox. */
void *inbox_take(struct inbox *inbox, const ProtobufCMessageDescriptor *type);

void inbox_clear(struct inbox *inbox);
