/*
 * An input with several parts is written as protobuf fields, like the messages inside it. So one
 * mutator, which needs no schema, keeps all the lengths right.
 */
#pragma once

#include "tests/fuzz/support/fuzz.h"

enum part_type {
	PART_VARINT = 0,
	PART_FIXED64 = 1,
	PART_BYTES = 2,
	PART_FIXED32 = 5,
};

struct part {
	uint64_t tag;
	enum part_type type;
	uint64_t number;    /* of a varint; otherwise 0 */
	struct bytes bytes; /* of the others */
};

/* False, with @rest unchanged, at the end and at whatever is no field. */
bool part_take(struct bytes *rest, struct part *part);
