#include "libctl/control/wire/message.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

/* protobuf-c gives the same NULL for bad bytes as for a lack of memory; this tells them apart. */
static void *allocate(void *starved, size_t size)
{
	void *memory = malloc(size ? size : 1);

	if (!memory)
		*(bool *)starved = true;
	return memory;
}

static void release(void *starved, void *memory)
{
	(void)starved;
	free(memory);
}

void *message_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size)
{
	bool starved = false;
	ProtobufCAllocator allocator = { allocate, release, &starved };
	ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, size, data);

	if (!message)
		errno = starved ? ENOMEM : EBADMSG;
	return message;
}

void *message_take(struct frame_reader *reader, const ProtobufCMessageDescriptor *type)
{
	void *message = message_unpack(type, reader->message, reader->length);
	int cause = errno;

	frame_reader_clear(reader);
	errno = cause;
	return message;
}

void message_free(void *message)
{
	ProtobufCAllocator allocator = { allocate, release, NULL };

	if (message)
		protobuf_c_message_free_unpacked(message, &allocator);
}

uint8_t *message_frame(const void *message, size_t *size)
{
	*size = frame_size(message);
	uint8_t *frame = malloc(*size);

	if (frame)
		frame_pack(message, frame);
	return frame;
}

void *message_clone(const void *message)
{
	size_t size;
	AUTO_FREE uint8_t *frame = message_frame(message, &size);

	if (!frame)
		return NULL;
	return message_unpack(((const ProtobufCMessage *)message)->descriptor,
			      frame + FRAME_HEADER_SIZE, size - FRAME_HEADER_SIZE);
}

char *message_bytes_to_string(ProtobufCBinaryData bytes)
{
	return strndup(bytes.len ? (const char *)bytes.data : "", bytes.len);
}
