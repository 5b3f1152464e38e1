#include "libctl/event/add.h"
#include "libctl/event/record.h"

HOT bool read_word(const struct step *step, const char *text, uint64_t *word)
{
#ifdef TALLY_HAS_RSEQ_
	if (LIKELY(step->cells.cpu_limit && text_can_overread(text, sizeof(*word))))
		return text_read_word(text, word);
#endif
	(void)step;
	return text_read_bytes(text, word);
}

/* False if the key is sure to be too long. Leaves room for a bucket. */
HOT bool push_label(struct identity *identity, const struct step *step, operand_t label,
		    struct event event)
{
	union tally_value value = operand_value(label, event);
	const char *text = label & OPERAND_STRING ? label_text(value) : NULL;

	while (identity->word_count < IDENTITY_MAX_WORDS - 1) {
		uint64_t word = value.as_unsigned;
		bool goes_on = text && read_word(step, text, &word);

		identity_push(identity, word);
		if (!goes_on)
			return true;
		text += sizeof(word);
	}
	return false;
}

static bool record_spells(const struct segment_record *record, size_t word_count, const char *key)
{
	const char *text = record_text(record, word_count);
	size_t length = PEEK(record->text_length);

	for (size_t i = 0; i < length; i++)
		if (!key[i] || key[i] != text[i])
			return false;
	return !key[length];
}

static bool overlap_has_event(const struct new_key *key, const struct segment_record *record,
			      size_t word_count)
{
	const struct overlap *overlaps = binding_part(key->binding, key->schema->overlaps);

	for (uint32_t i = 0; i < PEEK(key->schema->overlap_count); i++)
		if (record_spells(record, word_count,
				  binding_part(key->binding, overlaps[i].key)) &&
		    binding_filter_passes(key->binding, PEEK(overlaps[i].filter), key->event))
			return true;
	return false;
}

HOT void add_to_slot(const struct step *step, uint32_t slot, struct wide amount)
{
	add_wide(&step->cells, segment_slot_offset(step->cells.cpu_count, slot), amount);
}

static void drop(const struct step *step, enum drop_reason reason)
{
	add_to_slot(step, reason, (struct wide){ .value = 1 });
}

/* For a key that is new or has overlaps. False once the event is dropped, or is an overlap's. */
static __attribute__((noinline)) bool settle_key(const struct new_key *key,
						 struct identity identity, uint32_t *slot)
{
	enum drop_reason reason = DROP_CORRUPT_SEGMENT;
	uint32_t *vacancy;
	const struct segment_record *record = record_find(key->schema, &identity, &vacancy);

	if (!record && vacancy)
		record = record_insert(key, &identity, &reason);
	*slot = record_slot(record);
	if (record && *slot < key->schema->slot_limit)
		return !overlap_has_event(key, record, identity.word_count);
	drop(key->step, record ? DROP_CORRUPT_SEGMENT : reason);
	return false;
}

void field_key_count(const struct binding *binding, const struct step *step, struct event event)
{
	uint32_t offset = PEEK(step->schema);
	const struct schema *schema = binding_part(binding, offset);
	uint64_t words[IDENTITY_MAX_WORDS];
	struct identity identity = identity_begin(schema, words);
	struct bucket bucket = { 0 };
	uint32_t *vacancy;

	if (!offset)
		return;
	for (uint32_t i = 0; i < schema->label_count; i++) {
		if (!push_label(&identity, step, PEEK(schema->labels[i]), event)) {
			drop(step, DROP_KEY_TOO_LONG);
			return;
		}
	}
	if (schema->kind == RECORD_BUCKET) {
		struct wide sample = step_amount(step, event);

		bucket = bucket_find(binding, schema, sample.wraps ? INT64_MAX : sample.value);
		identity_push(&identity, bucket.highest);
	}

	uint32_t slot = record_slot(record_find(schema, &identity, &vacancy));

	if (UNLIKELY(slot >= schema->slot_limit || schema->overlap_count)) {
		uint32_t settled;

		if (!settle_key(&(struct new_key){ binding, step, schema, event, bucket }, identity,
				&settled))
			return;
		slot = settled;
	}
	add_to_slot(step, slot, (struct wide){ .value = 1 });
	if (schema->kind != RECORD_EVENTS)
		add_to_slot(step, slot + 1, step_amount(step, event));
}
