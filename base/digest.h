/*
 * A digest is a 64-bit number that stands for some bytes, to tell whether two descriptions are the
 * same. It is FNV-1a, and no defence against malice.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stddef.h>
#include <stdint.h>

#define DIGEST_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t digest_bytes(uint64_t digest, const void *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.*): it cannot see the bytes of an integer. */
		digest = (digest ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
	return digest;
}

static inline uint64_t digest_number(uint64_t digest, uint64_t number)
{
	return digest_bytes(digest, &number, sizeof(number));
}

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
