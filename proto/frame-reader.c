#include "proto/frame-reader.h"

#include <errno.h>
#include <stdlib.h>

ssize_t frame_reader_room(struct frame_reader *reader, uint8_t **place)
{
	if (reader->filled < FRAME_HEADER_SIZE) {
		*place = reader->header + reader->filled;
		return (ssize_t)(FRAME_HEADER_SIZE - reader->filled);
	}
	size_t done = reader->filled - FRAME_HEADER_SIZE;

	/* One byte more, so that an empty message is not NULL either. */
	if (!reader->message && !(reader->message = malloc((size_t)reader->length + 1)))
		return -ENOMEM;
	*place = reader->message + done;
	return (ssize_t)(reader->length - done);
}

int frame_reader_advance(struct frame_reader *reader, size_t count, uint32_t limit)
{
	reader->filled += count;
	if (reader->filled != FRAME_HEADER_SIZE)
		return 0;
	return frame_parse_header(reader->header, limit, &reader->length);
}

void frame_reader_clear(struct frame_reader *reader)
{
	free(reader->message);
	*reader = (struct frame_reader){ 0 };
}
