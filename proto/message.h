/*
 * Protobuf messages that live in an arena, so that a whole tree of them is built without a
 * destructor and freed at once. All of these give NULL if memory runs out.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <string.h>

#include "base/arena.h"

/* NULL also for bytes that are no such message. */
void *wire_unpack(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
		  const uint8_t *bytes, size_t size);
void *wire_copy(struct arena *arena, const ProtobufCMessage *message);

void *wire_new(struct arena *arena, const ProtobufCMessageDescriptor *descriptor);

/* An array of @count pointers to new messages, as a repeated field wants. */
void *wire_new_list(struct arena *arena, const ProtobufCMessageDescriptor *descriptor,
		    size_t count);

/* Makes @body the body of a request or reply, whose oneof has to have just one field of its type.
 */
void wire_set_body(ProtobufCMessage *envelope, ProtobufCMessage *body);

/* protobuf-c's messages have no const, though packing one only reads it. */
static inline char *wire_string(const char *text)
{
	return (char *)text;
}

static inline ProtobufCBinaryData wire_bytes(const char *text)
{
	return (ProtobufCBinaryData){ strlen(text), (uint8_t *)text };
}
