#include "libctl/event/shortcut.h"

#include <string.h>

#include "libctl/event/add.h"
#include "libctl/event/record.h"

/* Out of line, so that the shortcuts need no stack frame. */
static __attribute__((noinline)) void emit_general(struct tally_site *site,
						   const union tally_value *fields, long rseq)
{
	(void)rseq;
	tally_site_emit(site, fields);
}

#define LABEL_HINT_BITS 6

#ifdef TALLY_HAS_RSEQ_

#include <emmintrin.h>

#define SHORTCUT static __attribute__((aligned(64))) void

#define SHORT_LABEL_WORDS 4

HOT bool read_field(const struct binding *binding, enum shortcut shortcut,
		    const union tally_value *fields, union tally_value *value)
{
	uint32_t index = PEEK(binding->shortcut) - shortcut;

	if (!LIKELY(index < LIMIT_FIELDS))
		return false;
	*value = fields[index];
	return true;
}

HOT const struct schema *only_schema(const struct binding *binding)
{
	return (const struct schema *)&binding->steps[1];
}

/* Like a site's inline add, this does not look for a wrap, which would take it centuries. */
HOT bool add_one(const struct binding *binding, uintptr_t offset, long rseq)
{
	const struct cells *cells = &binding->steps[0].cells;

	TALLY_RSEQ_ADD_(rseq, cells->cpu_limit, PEEK(cells->first) + offset, 1, "", refused);
	return true;
refused:
	return false;
}

HOT bool literal_matches(const struct literal *literal, const char *text)
{
	__m128i bytes;

	__asm__ volatile("movdqu (%1), %0" : "=x"(bytes) : "r"(text));
	bytes = _mm_cmpeq_epi8(bytes, _mm_loadu_si128((const __m128i *)literal->bytes));

	bool differs = ~(uint32_t)_mm_movemask_epi8(bytes) & literal->compared;

	return differs == literal->is_negated;
}

SHORTCUT emit_literal(struct tally_site *site, const union tally_value *fields, long rseq)
{
	const struct binding *binding = binding_of(site);
	union tally_value value;

	if (LIKELY(read_field(binding, SHORTCUT_LITERAL, fields, &value)) &&
	    LIKELY(text_can_overread(value.as_string, sizeof(binding->literal.bytes))) &&
	    (!LIKELY(literal_matches(&binding->literal, value.as_string)) ||
	     LIKELY(add_one(binding, 0, rseq))))
		return;
	emit_general(site, fields, rseq);
}

/* Of the record's first slot from slot 0; or 0 for no record. */
HOT uintptr_t offset_of(const struct binding *binding, const struct segment_record *record)
{
	uint32_t slot = record_slot(record);

	if (!LIKELY(slot < PEEK(only_schema(binding)->slot_limit)))
		return 0;
	return segment_slot_offset(binding->steps[0].cells.cpu_count, slot);
}

HOT uint64_t *hint_at(const struct binding *binding, size_t index)
{
	return (uint64_t *)binding_part(binding, PEEK(binding->hints)) + index;
}

/*
 * A label's hint has the link of a record, and below it the offset of its cell, in cells. The add
 * can then start while the record is still being compared, instead of three loads later.
 */
HOT uint64_t *hint_for(const struct binding *binding, const struct identity *identity)
{
	return hint_at(binding, identity->hash >> (64 - LABEL_HINT_BITS));
}

HOT bool count_by_hint(const struct binding *binding, const struct identity *identity, long rseq)
{
	uint64_t hint = __atomic_load_n(hint_for(binding, identity), __ATOMIC_ACQUIRE);
	const char *records = PEEK(only_schema(binding)->records);

	return LIKELY(records) &&
	       LIKELY(record_has_identity(record_at(records, hint >> 32), identity)) &&
	       LIKELY(hint) && add_one(binding, (uint32_t)hint * sizeof(int64_t), rseq);
}

/* The first key to find a hint free keeps it, so threads never fight over one. */
static bool count_by_search(const struct binding *binding, const struct identity *identity,
			    long rseq)
{
	uint32_t *vacancy;
	const struct segment_record *record = record_find(only_schema(binding), identity, &vacancy);
	uint64_t *hint = hint_for(binding, identity);
	const char *records = PEEK(only_schema(binding)->records);
	uintptr_t offset = offset_of(binding, record);

	if (offset && !PEEK(*hint) && offset / sizeof(int64_t) <= UINT32_MAX) {
		uint64_t link = ((const char *)record - records) / SEGMENT_RECORD_ALIGN;

		__atomic_store_n(hint, link << 32 | offset / sizeof(int64_t), __ATOMIC_RELEASE);
	}
	return offset && add_one(binding, offset, rseq);
}

static __attribute__((noinline)) void search_word(struct tally_site *site,
						  const union tally_value *fields, long rseq,
						  const struct binding *binding, uint64_t word)
{
	uint64_t only_word;
	struct identity identity = identity_begin(only_schema(binding), &only_word);

	identity_push(&identity, word);
	if (!count_by_search(binding, &identity, rseq))
		emit_general(site, fields, rseq);
}

HOT void count_word(struct tally_site *site, const union tally_value *fields, long rseq,
		    const struct binding *binding, uint64_t word)
{
	uint64_t only_word;
	struct identity identity = identity_begin(only_schema(binding), &only_word);

	identity_push(&identity, word);
	if (!LIKELY(count_by_hint(binding, &identity, rseq)))
		search_word(site, fields, rseq, binding, word);
}

static __attribute__((noinline)) void count_words(struct tally_site *site,
						  const union tally_value *fields, long rseq,
						  const struct binding *binding, const char *text)
{
	uint64_t words[SHORT_LABEL_WORDS];
	struct identity identity = identity_begin(only_schema(binding), words);
	bool goes_on = true;

	while (goes_on && identity.word_count < SHORT_LABEL_WORDS) {
		uint64_t word;

		goes_on = text_read_word(text + identity.word_count * sizeof(word), &word);
		identity_push(&identity, word);
	}
	if (goes_on || !(LIKELY(count_by_hint(binding, &identity, rseq)) ||
			 count_by_search(binding, &identity, rseq)))
		emit_general(site, fields, rseq);
}

SHORTCUT emit_string_label(struct tally_site *site, const union tally_value *fields, long rseq)
{
	const struct binding *binding = binding_of(site);
	union tally_value value;
	uint64_t word;

	if (!LIKELY(read_field(binding, SHORTCUT_STRING_LABEL, fields, &value)) ||
	    !LIKELY(text_can_overread(value.as_string, SHORT_LABEL_WORDS * sizeof(word))))
		emit_general(site, fields, rseq);
	else if (LIKELY(!text_read_word(value.as_string, &word)))
		count_word(site, fields, rseq, binding, word);
	else
		count_words(site, fields, rseq, binding, value.as_string);
}

SHORTCUT emit_integer_label(struct tally_site *site, const union tally_value *fields, long rseq)
{
	const struct binding *binding = binding_of(site);
	union tally_value value;

	if (LIKELY(read_field(binding, SHORTCUT_INTEGER_LABEL, fields, &value)))
		count_word(site, fields, rseq, binding, value.as_unsigned);
	else
		emit_general(site, fields, rseq);
}

/* NOLINTBEGIN(readability-non-const-parameter): it does not see the atomic store. */
static __attribute__((noinline)) void learn_bucket(struct tally_site *site,
						   const union tally_value *fields, long rseq,
						   const struct binding *binding, int64_t sample,
						   uint64_t *hint)
{
	uint64_t only_word;
	struct identity identity = identity_begin(only_schema(binding), &only_word);
	uint32_t *vacancy;

	emit_general(site, fields, rseq);
	identity_push(&identity, bucket_find(binding, only_schema(binding), sample).highest);
	__atomic_store_n(hint,
			 offset_of(binding, record_find(only_schema(binding), &identity, &vacancy)),
			 __ATOMIC_RELAXED);
}
/* NOLINTEND(readability-non-const-parameter) */

HOT uintptr_t next_slot_offset(const struct cells *cells, uintptr_t offset)
{
	offset += sizeof(int64_t);
	if (!LIKELY(offset % (1U << SEGMENT_ROW_SHIFT)))
		offset += (uintptr_t)(cells->cpu_count - 1) << SEGMENT_ROW_SHIFT;
	return offset;
}

/* A bucket's hint is the offset of its cell. */
HOT void count_sample(struct tally_site *site, const union tally_value *fields, long rseq,
		      const struct binding *binding, int64_t sample, uint32_t bucket)
{
	const struct cells *cells = &binding->steps[0].cells;
	uint64_t *hint = hint_at(binding, bucket);
	uintptr_t offset = PEEK(*hint);

	if (!LIKELY(offset))
		learn_bucket(site, fields, rseq, binding, sample, hint);
	else if (LIKELY(add_one(binding, offset, rseq)))
		add(rseq, cells, next_slot_offset(cells, offset), sample);
	else
		emit_general(site, fields, rseq);
}

/* A negative value may be a large unsigned one, so those take the general way. */
SHORTCUT emit_powers_of_two(struct tally_site *site, const union tally_value *fields, long rseq)
{
	const struct binding *binding = binding_of(site);
	union tally_value value;

	if (LIKELY(read_field(binding, SHORTCUT_POWERS_OF_TWO, fields, &value)) &&
	    LIKELY(value.as_signed >= 0))
		count_sample(site, fields, rseq, binding, value.as_signed,
			     power_of_two_bucket_number(value.as_signed));
	else
		emit_general(site, fields, rseq);
}

SHORTCUT emit_listed_buckets(struct tally_site *site, const union tally_value *fields, long rseq)
{
	const struct binding *binding = binding_of(site);
	const struct schema *schema = only_schema(binding);
	union tally_value value;

	if (LIKELY(read_field(binding, SHORTCUT_LISTED_BUCKETS, fields, &value)) &&
	    LIKELY(value.as_signed >= 0))
		count_sample(site, fields, rseq, binding, value.as_signed,
			     listed_bucket_number(binding_part(binding, schema->buckets),
						  PEEK(schema->bucket_count), value.as_signed));
	else
		emit_general(site, fields, rseq);
}

tally_emit_function *shortcut_function(const struct binding *binding)
{
	switch (binding->shortcut & ~OPERAND_POSITION) {
	case SHORTCUT_LITERAL:
		return emit_literal;
	case SHORTCUT_STRING_LABEL:
		return emit_string_label;
	case SHORTCUT_INTEGER_LABEL:
		return emit_integer_label;
	case SHORTCUT_POWERS_OF_TWO:
		return emit_powers_of_two;
	case SHORTCUT_LISTED_BUCKETS:
		return emit_listed_buckets;
	default:
		return emit_general;
	}
}

#else

tally_emit_function *shortcut_function(const struct binding *binding)
{
	(void)binding;
	return emit_general;
}

#endif

static void choose_for_filter(struct binding *binding, const struct step *step,
			      const struct filter_bound *filter)
{
	const struct filter_test *test = filter->tests;
	uint32_t field = test->head & FILTER_TEST_INDEX;

	if (filter_bound_only_range(filter)) {
		binding->range = (struct tally_range){
			.mask = test->range.mask,
			.low = test->range.low,
			.span = test->range.span,
			.cell = step->cells.first,
			.cpu_limit = step->cells.cpu_limit,
			.field = field,
		};
	} else if (filter_bound_only_string(filter)) {
		size_t length = strlen(test->literal) + !(test->head & FILTER_TEST_PREFIX);

		if (length > sizeof(binding->literal.bytes))
			return;
		memcpy(binding->literal.bytes, test->literal, length);
		binding->literal.compared = (1U << length) - 1;
		binding->literal.is_negated = !!(test->head & FILTER_TEST_NEGATED);
		binding->shortcut = SHORTCUT_LITERAL + field;
	}
}

uint32_t shortcut_choose(struct binding *binding, const struct step *step,
			 const struct schema *schema, const struct filter_bound *filter)
{
	bool adds_one = !step->operand && step->amount == 1;

	if (!step->cells.cpu_limit || binding->context_mask || (schema && schema->overlap_count))
		return 0;
	if (filter && !schema && adds_one)
		choose_for_filter(binding, step, filter);
	if (filter || !schema)
		return 0;
	if (schema->kind == RECORD_BUCKET && !schema->label_count) {
		binding->shortcut =
			(schema->bucket_count ? SHORTCUT_LISTED_BUCKETS : SHORTCUT_POWERS_OF_TWO) +
			(step->operand & OPERAND_POSITION);
		return schema->bucket_count ? schema->bucket_count + 1 : POWER_OF_TWO_BUCKETS;
	}
	if (!adds_one || schema->label_count != 1)
		return 0;
	binding->shortcut = (schema->labels[0] & OPERAND_STRING ? SHORTCUT_STRING_LABEL
								: SHORTCUT_INTEGER_LABEL) +
			    (schema->labels[0] & OPERAND_POSITION);
	return 1U << LABEL_HINT_BITS;
}
