/*
 * Protobuf messages on the heap. Every part of one comes from malloc(), so a part can be replaced,
 * or taken out and freed by itself.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/scoped.h"
#include "proto/control.pb-c.h"
#include "proto/frame-reader.h"

/* NULL, with errno at ENOMEM or EBADMSG, on failure. */
void *message_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size);

/* The same for the whole frame that @reader has, which it empties. */
void *message_take(struct frame_reader *reader, const ProtobufCMessageDescriptor *type);

/* A deep copy, or NULL without memory. */
void *message_clone(const void *message);

/* Accepts NULL. */
void message_free(void *message);

/* The message as a frame, for the caller to free(); NULL without memory. */
uint8_t *message_frame(const void *message, size_t *size);

/* A bytes field as a string, for the caller to free(); NULL without memory. */
char *message_bytes_to_string(ProtobufCBinaryData bytes);

/* The wire has no NULL strings, and the API has no empty names. */
static inline char *to_wire(const char *text)
{
	return (char *)(text ? text : protobuf_c_empty_string);
}

static inline const char *from_wire(const char *text)
{
	return text && *text ? text : NULL;
}

#define AUTO_MESSAGE __attribute__((cleanup(message_auto_free)))

static inline void message_auto_free(void *pointer)
{
	message_free(*(void **)pointer);
}
