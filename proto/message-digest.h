/* The digest of a message is that of its encoding, which is never stored. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/digest.h"

struct digest_buffer {
	ProtobufCBuffer buffer;
	uint64_t digest;
};

static inline void digest_append(ProtobufCBuffer *buffer, size_t size, const uint8_t *data)
{
	struct digest_buffer *sink = (struct digest_buffer *)buffer;

	sink->digest = digest_bytes(sink->digest, data, size);
}

static inline uint64_t digest_message(uint64_t digest, const ProtobufCMessage *message)
{
	struct digest_buffer sink = { .buffer.append = digest_append, .digest = digest };
	size_t size = protobuf_c_message_pack_to_buffer(message, &sink.buffer);

	return digest_number(sink.digest, size);
}
