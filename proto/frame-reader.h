/*
 * A frame reader collects one frame from pieces of any size, for a receiver that cannot wait for
 * all of it. It never asks for a byte of the next frame, so descriptors stay with the frame that
 * they came on.
 *
 * It is apart from frame.c because it allocates, which libtally must not.
 */
#pragma once

#include "proto/frame.h"

/* Zero is empty. */
struct frame_reader {
	uint8_t header[FRAME_HEADER_SIZE];
	size_t filled;   /* of the header and the message together */
	uint32_t length; /* of the message, once the header is there */
	uint8_t *message;
};

/* Where the next bytes go, and how many are wanted there: 0 once the frame is whole; or -ENOMEM. */
ssize_t frame_reader_room(struct frame_reader *reader, uint8_t **place);

/* Takes note of @count bytes put there. Fails as frame_parse_header() does. */
int frame_reader_advance(struct frame_reader *reader, size_t count, uint32_t limit);

void frame_reader_clear(struct frame_reader *reader);
