#include "libctl/event/message.h"

#include <endian.h>
#include <string.h>

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_LENGTH = 2,
	WIRE_FIXED32 = 5,
};

#define WIRE_TYPE_BITS 3

struct field_value {
	uint64_t field;
	uint64_t number;
	struct bytes bytes;
};

static bool take_bytes(struct bytes *rest, uint64_t size, struct bytes *taken)
{
	if (size > rest->size)
		return false;
	*taken = (struct bytes){ rest->data, size };
	*rest = (struct bytes){ rest->data + size, rest->size - size };
	return true;
}

bool take_varint(struct bytes *rest, uint64_t *number)
{
	struct bytes byte;

	*number = 0;
	for (unsigned int shift = 0; shift < 64 && take_bytes(rest, 1, &byte); shift += 7) {
		*number |= (uint64_t)(*byte.data & 0x7f) << shift;
		if (*byte.data < 0x80)
			return true;
	}
	return false;
}

bool take_fixed64(struct bytes *rest, uint64_t *number)
{
	struct bytes bytes;

	if (!take_bytes(rest, sizeof(*number), &bytes))
		return false;
	memcpy(number, bytes.data, sizeof(*number));
	*number = le64toh(*number);
	return true;
}

static bool take_field(struct bytes *rest, struct field_value *value)
{
	struct bytes unused;
	uint64_t length;
	uint64_t tag;

	if (!take_varint(rest, &tag))
		return false;
	*value = (struct field_value){ .field = tag >> WIRE_TYPE_BITS };
	switch (tag % (1 << WIRE_TYPE_BITS)) {
	case WIRE_VARINT:
		return take_varint(rest, &value->number);
	case WIRE_FIXED64:
		return take_fixed64(rest, &value->number);
	case WIRE_LENGTH:
		return take_varint(rest, &length) && take_bytes(rest, length, &value->bytes);
	case WIRE_FIXED32:
		return take_bytes(rest, sizeof(uint32_t), &unused);
	default:
		return false;
	}
}

bool message_parse(struct message *message, struct bytes bytes)
{
	struct field_value value;

	*message = (struct message){ .all = bytes };
	while (bytes.size) {
		if (!take_field(&bytes, &value))
			return false;
		if (value.field >= MESSAGE_FIELDS)
			continue;
		message->count[value.field]++;
		message->size[value.field] = value.bytes.size;
		if (value.bytes.size)
			message->value[value.field].data = value.bytes.data;
		else
			message->value[value.field].number = value.number;
	}
	return true;
}

bool message_next(struct bytes *rest, unsigned int field, struct message *item)
{
	struct field_value value;

	while (take_field(rest, &value))
		if (value.field == field)
			return message_parse(item, value.bytes);
	return false;
}

static uint8_t *put_varint(uint8_t *out, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*out++ = (uint8_t)(number | 0x80);
	*out++ = (uint8_t)number;
	return out;
}

static uint8_t *put_tag(uint8_t *out, unsigned int field, enum wire_type type)
{
	return put_varint(out, field << WIRE_TYPE_BITS | type);
}

uint8_t *put_number(uint8_t *out, unsigned int field, uint64_t number)
{
	return put_varint(put_tag(out, field, WIRE_VARINT), number);
}

uint8_t *put_fixed64(uint8_t *out, unsigned int field, uint64_t number)
{
	number = htole64(number);
	return mempcpy(put_tag(out, field, WIRE_FIXED64), &number, sizeof(number));
}

uint8_t *put_length(uint8_t *out, unsigned int field, size_t length)
{
	return put_varint(put_tag(out, field, WIRE_LENGTH), length);
}
