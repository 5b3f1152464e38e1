/*
 * Families of keys made from fields: where each value lies in an identity, and how it is spelled.
 */
#pragma once

#include <stdbool.h>

#include "consumerd/bpf/layout.h"
#include "proto/consumer.pb-c.h"

/* After the family's ID. */
#define IDENTITY_BUCKET_OFFSET 8

/* Without bounds of its own, a histogram has these: below 0, 0, 1, and the powers of two. */
#define FIRST_POWER_BUCKET 3

struct family {
	uint64_t id;
	Tracer__Family *form;
	bool has_records; /* that have been found */
};

/* Zero is empty. */
struct families {
	struct family *items; /* ascending by ID */
	size_t count;
};

/* Copies @form, unless it is there already. -EINVAL if it makes no sense. */
int families_add(struct families *families, const Tracer__Family *form, uint64_t *id);
const Tracer__Family *families_find(const struct families *families, uint64_t id);
void families_release(struct families *families);

/* The same, for a record that has been found. */
const Tracer__Family *families_claim(struct families *families, uint64_t id);

/* Frees the others. */
void families_keep(struct families *families,
		   bool (*is_needed)(const struct family *family, const void *context),
		   const void *context);

/*
 * Where a label with a width begins. With the number of labels, where those end; the strings that
 * have none follow from there, each with its terminator.
 */
uint32_t family_offset(const Tracer__Family *family, size_t label);

bool family_is_narrow(const Tracer__Family *family);

/* Of a key's text, if all its values were empty. */
size_t family_least_length(const Tracer__Family *family);

/* One allocation, without its slot. -ENAMETOOLONG if the text is over the limit. */
int family_spell(const Tracer__Family *family, const uint8_t *identity, Consumer__FieldKey **out);

/* The identity, less the ID, that spells @text. False if there is none. */
bool family_parse(const Tracer__Family *family, ProtobufCBinaryData text,
		  uint8_t identity[WIDE_IDENTITY_SIZE]);
