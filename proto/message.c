#include "proto/message.h"

#include <assert.h>

#include "base/scoped.h"

static void *allocate(void *arena, size_t size)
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
	ProtobufCAllocator allocator = { .alloc = allocate, .free = keep, .allocator_data = arena };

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
