#include "libctl/event/field-key.h"

#include "libctl/event/add.h"
#include "libctl/event/record.h"

#define HOT static inline __attribute__((always_inline))

/* Multiplying by 2^64 over the golden ratio mixes into the high bits, which the trie uses first. */
HOT void identity_push(struct identity *identity, uint64_t word)
{
	identity->words[identity->word_count++] = word;
	identity->hash =
		((identity->hash << 27 | identity->hash >> 37) ^ word) * 0x9e3779b97f4a7c15;
}

/* Up to eight bytes of @text, which has ended if the top byte is 0. */
HOT uint64_t read_word(const char *text)
{
	uint64_t word = 0;

#pragma GCC unroll 8
	for (unsigned int i = 0; i < sizeof(word); i++) {
		uint64_t byte = (unsigned char)text[i];

		if (!byte)
			break;
		word |= byte << 8 * i;
	}
	return word;
}

/* False if the key is sure to be too long. Leaves room for a bucket. */
HOT bool identity_push_label(struct identity *identity, operand_t label, struct event event)
{
	union tally_value value = operand_value(label, event);
	const char *text = label & OPERAND_STRING ? label_text(value) : NULL;

	while (identity->word_count < IDENTITY_MAX_WORDS - 1) {
		uint64_t word = text ? read_word(text) : value.as_unsigned;

		identity_push(identity, word);
		if (!text || !(word >> 56))
			return true;
		text += sizeof(word);
	}
	return false;
}

HOT struct bucket power_of_two_bucket(int64_t sample)
{
	if (sample < 0)
		return (struct bucket){ INT64_MIN, -1 };
	if (sample <= 1)
		return (struct bucket){ sample, sample };

	int64_t half = INT64_C(1) << (63 - __builtin_clzll(sample - 1));

	return (struct bucket){ half + 1, half > INT64_MAX / 2 ? INT64_MAX : half * 2 };
}

static struct bucket listed_bucket(const int64_t *bounds, uint32_t count, int64_t sample)
{
	struct bucket bucket = { INT64_MIN, INT64_MAX };

	while (count) {
		int64_t bound = PEEK(bounds[count / 2]);

		if (sample <= bound) {
			bucket.highest = bound;
			count /= 2;
		} else {
			bucket.lowest = bound + 1;
			bounds += count / 2 + 1;
			count -= count / 2 + 1;
		}
	}
	return bucket;
}

HOT struct bucket find_bucket(const struct binding *binding, const struct family *family,
			      struct wide amount)
{
	int64_t sample = amount.wraps ? INT64_MAX : amount.value;

	if (!family->bucket_count)
		return power_of_two_bucket(sample);
	return listed_bucket(binding_part(binding, family->buckets), family->bucket_count, sample);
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

static bool rival_has_event(const struct new_key *key, const struct segment_record *record,
			    size_t word_count)
{
	const struct rival *rivals = binding_part(key->binding, key->family->rivals);

	for (uint32_t i = 0; i < PEEK(key->family->rival_count); i++)
		if (record_spells(record, word_count, binding_part(key->binding, rivals[i].key)) &&
		    binding_filter_passes(key->binding, PEEK(rivals[i].filter), key->event))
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

HOT uint32_t slot_of(const struct segment_record *record)
{
	return record ? PEEK(record->slot) : UINT32_MAX;
}

/* For a key that is new or has rivals. False once the event is dropped, or is a rival's. */
static __attribute__((noinline)) bool settle_key(const struct new_key *key,
						 struct identity identity, uint32_t *slot)
{
	enum drop_reason reason = DROP_CORRUPT_SEGMENT;
	uint32_t *vacancy;
	const struct segment_record *record = record_find(key->family, &identity, &vacancy);

	if (!record && vacancy)
		record = record_insert(key, &identity, &reason);
	*slot = slot_of(record);
	if (record && *slot < key->family->slot_limit)
		return !rival_has_event(key, record, identity.word_count);
	drop(key->step, record ? DROP_CORRUPT_SEGMENT : reason);
	return false;
}

void field_key_count(const struct binding *binding, const struct step *step, struct event event)
{
	uint32_t offset = PEEK(step->family);
	const struct family *family = binding_part(binding, offset);
	uint64_t words[IDENTITY_MAX_WORDS];
	struct identity identity = { .family = family->id, .hash = family->id, .words = words };
	struct bucket bucket = { 0 };
	uint32_t *vacancy;

	if (!offset)
		return;
	for (uint32_t i = 0; i < family->label_count; i++) {
		if (!identity_push_label(&identity, PEEK(family->labels[i]), event)) {
			drop(step, DROP_KEY_TOO_LONG);
			return;
		}
	}
	if (family->kind == RECORD_BUCKET) {
		bucket = find_bucket(binding, family, step_amount(step, event));
		identity_push(&identity, bucket.highest);
	}

	uint32_t slot = slot_of(record_find(family, &identity, &vacancy));

	if (__builtin_expect(slot >= family->slot_limit || family->rival_count, 0)) {
		uint32_t settled;

		if (!settle_key(&(struct new_key){ binding, step, family, event, bucket }, identity,
				&settled))
			return;
		slot = settled;
	}
	add_to_slot(step, slot, (struct wide){ .value = 1 });
	if (family->kind != RECORD_EVENTS)
		add_to_slot(step, slot + 1, step_amount(step, event));
}

/* The slot of the key whose identity is just @word; if there is none yet, not below the limit. */
HOT uint32_t find_slot_by_word(const struct family *family, uint64_t word)
{
	uint64_t only_word;
	struct identity identity = { .family = family->id,
				     .hash = family->id,
				     .words = &only_word };
	uint32_t *vacancy;

	identity_push(&identity, word);
	return slot_of(record_find(family, &identity, &vacancy));
}

/* These shapes read no context, so the fields can stand in for it. */
void field_key_count_one_label(const struct binding *binding, const union tally_value *fields)
{
	const struct step *step = &binding->steps[0];
	const struct family *family = (const struct family *)(step + 1);
	operand_t label = PEEK(family->labels[0]);
	union tally_value value = fields[label & OPERAND_INDEX];
	uint64_t word = label & OPERAND_STRING ? read_word(label_text(value)) : value.as_unsigned;
	bool is_short = !(label & OPERAND_STRING) || !(word >> 56);
	uint32_t slot = is_short ? find_slot_by_word(family, word) : UINT32_MAX;

	if (slot < family->slot_limit)
		add_to_slot(step, slot, (struct wide){ .value = 1 });
	else
		field_key_count(binding, step, (struct event){ fields, fields });
}

void field_key_count_histogram(const struct binding *binding, const union tally_value *fields)
{
	const struct step *step = &binding->steps[0];
	const struct family *family = (const struct family *)(step + 1);
	struct event event = { fields, fields };
	struct wide amount = step_amount(step, event);
	uint32_t slot = find_slot_by_word(family, find_bucket(binding, family, amount).highest);

	if (slot < family->slot_limit) {
		add_to_slot(step, slot, (struct wide){ .value = 1 });
		add_to_slot(step, slot + 1, amount);
	} else {
		field_key_count(binding, step, event);
	}
}
