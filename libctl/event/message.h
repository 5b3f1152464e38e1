/*
 * This is as much of protobuf's encoding as proto/attach.proto needs. Loading a library for it
 * would double what libtally adds to a program's start and to its memory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
	const uint8_t *data;
	size_t size;
};

/* Fields with higher numbers are skipped. */
#define MESSAGE_FIELDS 18

/* By field number: the last value of each, and how many it has. */
struct message {
	struct bytes all;
	union {
		uint64_t number;
		const uint8_t *data;
	} value[MESSAGE_FIELDS];
	uint32_t size[MESSAGE_FIELDS];
	uint32_t count[MESSAGE_FIELDS];
};

/* False if @bytes are no message. */
bool message_parse(struct message *message, struct bytes bytes);

static inline uint64_t message_number(const struct message *message, unsigned int field)
{
	return message->value[field].number;
}

static inline struct bytes message_bytes(const struct message *message, unsigned int field)
{
	return (struct bytes){ message->size[field] ? message->value[field].data : NULL,
			       message->size[field] };
}

/* Parses the next message in a repeated @field of the one that @rest is the unread part of. */
bool message_next(struct bytes *rest, unsigned int field, struct message *item);

/* These two take one number off a packed list. */
bool take_varint(struct bytes *rest, uint64_t *number);
bool take_fixed64(struct bytes *rest, uint64_t *number);

static inline int64_t zigzag_decode(uint64_t number)
{
	return (int64_t)(number >> 1 ^ -(number & 1));
}

/* The most that a field takes, apart from the bytes of a string. */
#define FIELD_SIZE_MAX 12

/* These write at @out, and return the end. The last starts a string, whose bytes are to follow. */
uint8_t *put_number(uint8_t *out, unsigned int field, uint64_t number);
uint8_t *put_fixed64(uint8_t *out, unsigned int field, uint64_t number);
uint8_t *put_length(uint8_t *out, unsigned int field, size_t length);
