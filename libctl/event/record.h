/*
 * A key that is made from an event's fields has a record in the segment, which says what slot
 * counts it; see proto/segment.h. These find a record, and make one that is missing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libctl/event/identity.h"
#include "proto/segment.h"

#define ROOT_BITS 9
#define CHILD_BITS 2

/* Deeper than chance makes a trie, so this only ends the cycle of a corrupt one. */
#define TRIE_MAX_DEPTH 64

_Static_assert(1 << ROOT_BITS == SEGMENT_ROOTS && 1 << CHILD_BITS == SEGMENT_CHILDREN, "");

HOT struct segment_record *record_at(const char *records, size_t link)
{
	return (struct segment_record *)(records + link * SEGMENT_RECORD_ALIGN);
}

static inline const char *record_text(const struct segment_record *record, size_t word_count)
{
	return (const char *)(record + 1) + word_count * sizeof(uint64_t);
}

static inline bool record_has_identity(const struct segment_record *record,
				       const struct identity *identity)
{
	const uint64_t *words = (const uint64_t *)(record + 1);

	if (record->schema != identity->schema)
		return false;
	/* No identity of a schema begins another, so the lengths need no comparing. */
	for (size_t i = 0; i < identity->word_count; i++)
		if (words[i] != identity->words[i])
			return false;
	return true;
}

/* The record; or NULL, and the empty link where it belongs, unless the trie is corrupt. */
HOT struct segment_record *record_find(const struct schema *schema, const struct identity *identity,
				       uint32_t **vacancy)
{
	struct segment_header *header = (struct segment_header *)PEEK(schema->segment);
	char *records = PEEK(schema->records);

	*vacancy = NULL;
	if (!header || !records)
		return NULL;
	uint32_t *link = &header->roots[identity->hash >> (64 - ROOT_BITS)];
	uint64_t path = identity->hash << ROOT_BITS;

	for (int depth = 0; depth < TRIE_MAX_DEPTH; depth++, path <<= CHILD_BITS) {
		uint32_t target = __atomic_load_n(link, __ATOMIC_ACQUIRE);

		if (UNLIKELY(!target || target >= schema->link_limit)) {
			*vacancy = target ? NULL : link;
			break;
		}
		struct segment_record *record = record_at(records, target);

		if (LIKELY(record_has_identity(record, identity)))
			return record;
		link = &record->children[path >> (64 - CHILD_BITS)];
	}
	return NULL;
}

/* Past any limit if there is no record. */
HOT uint32_t record_slot(const struct segment_record *record)
{
	return record ? PEEK(record->slot) : UINT32_MAX;
}

/* What spells a new key out. */
struct new_key {
	const struct binding *binding;
	const struct step *step;
	const struct schema *schema;
	struct event event;
	struct bucket bucket;
};

/* The new record, or one that another writer made first; or NULL, and why. */
struct segment_record *record_insert(const struct new_key *key, const struct identity *identity,
				     enum drop_reason *reason);

static inline const char *label_text(union tally_value value)
{
	return value.as_string ? value.as_string : "(null)";
}

/* Runs a step whose key comes from fields. A new key never waits for the daemon. */
void field_key_count(const struct binding *binding, const struct step *step, struct event event);
