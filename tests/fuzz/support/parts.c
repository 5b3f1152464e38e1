#include "tests/fuzz/support/parts.h"

static bool take_varint(struct bytes *rest, uint64_t *value)
{
	*value = 0;
	for (unsigned int shift = 0; rest->size && shift < 64; shift += 7) {
		uint8_t byte = *rest->data++;

		rest->size--;
		*value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}

static bool take_size(struct bytes *rest, struct part *part, uint64_t *size)
{
	*size = part->type == PART_FIXED64 ? 8 : part->type == PART_FIXED32 ? 4 : 0;
	if (part->type == PART_VARINT)
		return take_varint(rest, &part->number);
	return part->type == PART_BYTES ? take_varint(rest, size) : *size != 0;
}

bool part_take(struct bytes *rest, struct part *part)
{
	struct bytes left = *rest;
	uint64_t head;
	uint64_t size;

	if (!take_varint(&left, &head))
		return false;
	*part = (struct part){ .tag = head >> 3, .type = head & 7 };
	if (!part->tag || !take_size(&left, part, &size) || size > left.size)
		return false;
	part->bytes = (struct bytes){ left.data, size };
	*rest = (struct bytes){ left.data + size, left.size - size };
	return true;
}
