/* Changes one field, at any depth, of an input that is made of parts. Only libFuzzer calls it. */
#include <stdio.h>
#include <string.h>

#include "tests/fuzz/support/parts.h"

#define HIGHEST_NEW_TAG 28
#define ROOM_TO_GROW 600

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed);

static unsigned int below(unsigned int *seed, size_t bound)
{
	return rand_r(seed) % bound;
}

static void put_varint(FILE *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		putc((int)(value & 0x7f) | 0x80, out);
	putc((int)value, out);
}

static void put_part(FILE *out, const struct part *part)
{
	put_varint(out, part->tag << 3 | part->type);
	if (part->type == PART_VARINT || part->type == PART_BYTES)
		put_varint(out, part->type == PART_BYTES ? part->bytes.size : part->number);
	if (part->bytes.size)
		fwrite(part->bytes.data, 1, part->bytes.size, out);
}

/* 0 unless all of it is fields. */
static size_t count_parts(struct bytes message)
{
	size_t count = 0;

	for (struct part part; part_take(&message, &part);)
		count++;
	return message.size ? 0 : count;
}

static struct part part_at(struct bytes message, size_t index)
{
	struct part part = { 0 };

	for (size_t i = 0; i <= index; i++)
		part_take(&message, &part);
	return part;
}

/* Small, nearby, or beside a power of two. */
static uint64_t vary_number(unsigned int *seed, uint64_t number)
{
	uint64_t power = below(seed, 8) ? 1ull << below(seed, 64) : 0;
	const uint64_t choices[] = { below(seed, 10), number + below(seed, 33) - 16,
				     power + below(seed, 3) - 1, number ^ power };

	return choices[below(seed, ARRAY_LENGTH(choices))];
}

static void put_new_part(FILE *out, unsigned int *seed)
{
	put_part(out, &(struct part){ .tag = 1 + below(seed, HIGHEST_NEW_TAG),
				      .type = below(seed, 2) ? PART_VARINT : PART_BYTES,
				      .number = vary_number(seed, 0) });
}

static void put_mutated_bytes(FILE *out, struct bytes bytes, bool may_resize)
{
	size_t capacity = bytes.size + (may_resize ? ROOM_TO_GROW : 0);
	AUTO_FREE uint8_t *copy = calloc(1, capacity);

	REQUIRE(copy);
	memcpy(copy, bytes.data, bytes.size);

	size_t size = LLVMFuzzerMutate(copy, bytes.size, capacity);

	fwrite(copy, 1, may_resize ? size : bytes.size, out);
}

static char *mutate(struct bytes bytes, bool may_resize, unsigned int *seed, size_t *size);

/* NOLINTBEGIN(misc-no-recursion): as deep as the input, whose length libFuzzer limits */
static void put_mutated_part(FILE *out, struct part part, unsigned int *seed)
{
	AUTO_FREE char *contents = NULL;

	if (part.type == PART_VARINT) {
		part.number = vary_number(seed, part.number);
	} else {
		contents = mutate(part.bytes, part.type == PART_BYTES, seed, &part.bytes.size);
		part.bytes.data = (const uint8_t *)contents;
	}
	put_part(out, &part);
}

static void put_mutated_message(FILE *out, struct bytes message, size_t count, unsigned int *seed)
{
	enum {
		DROP,
		REPEAT_ANOTHER,
		ADD,
		CHOICES = 12
	} choice = below(seed, CHOICES);
	struct part another = part_at(message, below(seed, count));
	size_t chosen = below(seed, count);
	struct part part;

	for (size_t i = 0; part_take(&message, &part); i++) {
		if (i != chosen || choice == REPEAT_ANOTHER || choice == ADD)
			put_part(out, &part);
		if (i != chosen || choice == DROP)
			continue;
		if (choice == REPEAT_ANOTHER)
			put_part(out, &another);
		else if (choice == ADD)
			put_new_part(out, seed);
		else
			put_mutated_part(out, part, seed);
	}
}

static char *mutate(struct bytes bytes, bool may_resize, unsigned int *seed, size_t *size)
{
	size_t count = may_resize ? count_parts(bytes) : 0;
	char *result = NULL;
	FILE *out = open_memstream(&result, size);

	REQUIRE(out);
	if (count && below(seed, 24))
		put_mutated_message(out, bytes, count, seed);
	else if (!bytes.size && below(seed, 2))
		put_new_part(out, seed);
	else
		put_mutated_bytes(out, bytes, may_resize);
	fclose(out);
	return result;
}
/* NOLINTEND(misc-no-recursion) */

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	size_t new_size;
	AUTO_FREE char *result = mutate((struct bytes){ data, size }, true, &seed, &new_size);

	if (new_size > max_size)
		return LLVMFuzzerMutate(data, size, max_size);
	memcpy(data, result, new_size);
	return new_size;
}
