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

static struct bucket power_of_two_bucket(int64_t sample)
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

void field_key_count(const struct binding *binding, const struct step *step, struct event event)
{
	uint32_t offset = PEEK(step->family);
	const struct family *family = binding_part(binding, offset);
	struct new_key key = { .binding = binding, .step = step, .family = family, .event = event };
	uint64_t words[IDENTITY_MAX_WORDS];
	struct identity identity = { .family = family->id, .hash = family->id, .words = words };
	struct wide amount = step_amount(step, event);
	enum drop_reason reason = DROP_CORRUPT_SEGMENT;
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
		key.bucket = find_bucket(binding, family, amount);
		identity_push(&identity, key.bucket.highest);
	}
	const struct segment_record *record = record_find(family, &identity, &vacancy);

	if (!record && vacancy)
		record = record_insert(&key, &identity, &reason);
	uint32_t slot = record ? PEEK(record->slot) : UINT32_MAX;

	if (slot >= family->slot_limit) {
		drop(step, record ? DROP_CORRUPT_SEGMENT : reason);
		return;
	}
	if (family->rival_count && rival_has_event(&key, record, identity.word_count))
		return;
	add_to_slot(step, slot, (struct wide){ .value = 1 });
	if (family->kind != RECORD_EVENTS)
		add_to_slot(step, slot + 1, amount);
}

void field_key_count_one_label(const struct binding *binding, struct event event)
{
	const struct step *step = &binding->steps[0];
	uint32_t offset = PEEK(step->family);
	const struct family *family = binding_part(binding, offset);
	uint64_t words[IDENTITY_MAX_WORDS];
	struct identity identity = { .family = family->id, .hash = family->id, .words = words };
	const struct segment_record *record = NULL;
	uint32_t *vacancy;

	if (offset && identity_push_label(&identity, PEEK(family->labels[0]), event))
		record = record_find(family, &identity, &vacancy);
	uint32_t slot = record ? PEEK(record->slot) : UINT32_MAX;

	if (slot < family->slot_limit)
		add_to_slot(step, slot, (struct wide){ .value = 1 });
	else
		field_key_count(binding, step, event);
}
