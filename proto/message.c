#include "proto/message.h"

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "base/scoped.h"

static void *allocate_in_arena(void *arena, size_t size)
{
	return arena_alloc(arena, 1, size);
}

static void keep(void *arena, void *memory)
{
	(void)arena;
	(void)memory;
}

void *wire_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
		  const uint8_t *bytes, size_t size)
{
	ProtobufCAllocator allocator = { .alloc = allocate_in_arena,
					 .free = keep,
					 .allocator_data = arena };

	return protobuf_c_message_unpack(descriptor, &allocator, size, bytes);
}

void *wire_copy(struct arena *arena, const ProtobufCMessage *message)
{
	AUTO_FREE uint8_t *packed = malloc(protobuf_c_message_get_packed_size(message) + 1);

	if (!packed)
		return NULL;
	return wire_unpack(arena, message->descriptor, packed,
			   protobuf_c_message_pack(message, packed));
}

void *wire_new(struct arena *arena, const ProtobufCMessageDescriptor *descriptor)
{
	void *message = arena_alloc(arena, 1, descriptor->sizeof_message);

	if (message)
		protobuf_c_message_init(descriptor, message);
	return message;
}

void *wire_new_list(struct arena *arena, const ProtobufCMessageDescriptor *descriptor, size_t count)
{
	void **list = arena_new(arena, void *, count);

	for (size_t i = 0; list && i < count; i++) {
		list[i] = wire_new(arena, descriptor);
		if (!list[i])
			return NULL;
	}
	return list;
}

void wire_set_body(ProtobufCMessage *envelope, ProtobufCMessage *body)
{
	const ProtobufCFieldDescriptor *field = envelope->descriptor->fields;

	while (field->descriptor != body->descriptor) {
		field++;
		assert(field < envelope->descriptor->fields + envelope->descriptor->n_fields);
	}
	memcpy((char *)envelope + field->quantifier_offset, &field->id, sizeof(field->id));
	memcpy((char *)envelope + field->offset, &body, sizeof(void *));
}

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
