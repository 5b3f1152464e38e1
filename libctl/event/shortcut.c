#include "libctl/event/shortcut.h"

#include <string.h>

#include "libctl/event/add.h"
#include "libctl/event/field-key.h"
#include "libctl/event/record.h"

/* Out of line, so that the shortcuts need no stack frame. */
static __attribute__((noinline)) void emit_general(struct tally_site *site,
						   const union tally_value *fields, long rseq)
{
	(void)rseq;
	tally_site_emit(site, fields);
}

#define LABEL_HINT_BITS 6

/* One for each octave of an int64_t, and then for 1 and for 0. */
#define OCTAVE_HINTS 65

static size_t bucket_hint_count(const struct schema *schema)
{
	uint32_t bounds = PEEK(schema->bucket_count);

	return bounds ? bounds + 1 : OCTAVE_HINTS;
}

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
HOT bool add_one(const struct binding *binding, long rseq)
{
	const struct cells *cells = &binding->steps[0].cells;

	TALLY_RSEQ_ADD_(rseq, cells->cpu_limit, PEEK(cells->first), 1, "", refused);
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
	     LIKELY(add_one(binding, rseq))))
		return;
	emit_general(site, fields, rseq);
}

/*
 * A hint has the link of a record, and above it the epoch in which that was found. What it leads to
 * in a later epoch may be anything, but then the add is refused.
 */
HOT uint64_t *hint_at(const struct binding *binding, size_t index)
{
	return (uint64_t *)binding_part(binding, PEEK(binding->hints)) + index;
}

/* The first key to find a hint free keeps it for the epoch, so threads never fight over one. */
static void keep_hint(const struct binding *binding, size_t index, size_t count, uint64_t new)
{
	uint32_t offset = PEEK(binding->hints);
	uint64_t *hints = (uint64_t *)binding_part(binding, offset);
	uint64_t old = PEEK(hints[index]);

	if (!offset || (old && old >> 32 == new >> 32))
		return;
	/* Following the other old ones would bring back pages of an area that has been wiped. */
	for (size_t i = 0; old && i < count; i++)
		if (PEEK(hints[i]) >> 32 != new >> 32)
			__atomic_store_n(&hints[i], 0, __ATOMIC_RELAXED);
	__atomic_store_n(&hints[index], new, __ATOMIC_RELEASE);
}

/* A hint for @identity in the open area; or 0. */
HOT uint64_t search(const struct room *room, char *records, const struct identity *identity)
{
	uint32_t epoch = __atomic_load_n(&area_control(records)->epoch, __ATOMIC_ACQUIRE);
	uint32_t *vacancy;
	const char *record = (char *)record_find(room, records, epoch, identity, &vacancy);

	return record ? (uint64_t)epoch << 32 | (size_t)(record - records) / SEGMENT_RECORD_ALIGN
		      : 0;
}

HOT bool count_in_record(const struct binding *binding, char *records, uint64_t hint, long rseq)
{
	uint32_t cell = PEEK(record_at(records, (uint32_t)hint)->cell);

	return LIKELY(cell < only_schema(binding)->room.cell_limit) &&
	       add_one_in_epoch(rseq, &binding->steps[0].cells, cell, area_control(records),
				hint >> 32);
}

HOT size_t hint_index(const struct identity *identity)
{
	return identity->hash >> (64 - LABEL_HINT_BITS);
}

/* Link 0 leads to no schema's record. */
HOT bool count_by_hint(const struct binding *binding, const struct identity *identity, long rseq)
{
	uint64_t hint = __atomic_load_n(hint_at(binding, hint_index(identity)), __ATOMIC_ACQUIRE);
	char *records = PEEK(only_schema(binding)->room.records);

	return LIKELY(records) &&
	       LIKELY(record_has_identity(record_at(records, (uint32_t)hint), identity)) &&
	       count_in_record(binding, records, hint, rseq);
}

static bool count_by_search(const struct binding *binding, const struct identity *identity,
			    long rseq)
{
	const struct room *room = &only_schema(binding)->room;
	char *records = PEEK(room->records);
	uint64_t hint = records ? search(room, records, identity) : 0;

	if (!hint)
		return false;
	keep_hint(binding, hint_index(identity), 1U << LABEL_HINT_BITS, hint);
	return count_in_record(binding, records, hint, rseq);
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

/* Does the rest for a sample that is new, or was interrupted, or whose hint is out of date. */
static __attribute__((noinline)) void finish_sample(const struct binding *binding, int64_t value,
						    size_t index, enum progress progress)
{
	const struct schema *schema = only_schema(binding);
	union tally_value sample = { .as_signed = value };
	uint64_t only_word;
	struct identity identity = identity_begin(schema, &only_word);

	field_key_finish(binding, &binding->steps[0], sample, progress);
	identity_push(&identity, place_of(binding, schema, 0, sample).word);

	char *records = PEEK(schema->room.records);
	uint64_t hint = records ? search(&schema->room, records, &identity) : 0;

	if (hint)
		keep_hint(binding, index, bucket_hint_count(schema), hint);
}

/* Each bucket has a hint of its own. */
HOT void count_sample(const struct binding *binding, long rseq, int64_t sample, size_t index,
		      bool is_fine, uint32_t column)
{
	const struct schema *schema = only_schema(binding);
	uint64_t hint = __atomic_load_n(hint_at(binding, index), __ATOMIC_ACQUIRE);
	char *records = PEEK(schema->room.records);
	const struct segment_record *record = record_at(records, (uint32_t)hint);
	enum progress progress = ADDED_NOTHING;

	if (LIKELY(hint) && LIKELY(records) && record_spans(record, sample ^ schema->rank_flip)) {
		size_t cell = PEEK(record->cell);
		size_t count = is_fine ? PEEK(record_details(record)->row) : cell;
		uint32_t limit = schema->room.cell_limit;

		if (LIKELY(cell < limit) && (!is_fine || LIKELY((uint32_t)count - 1 < limit)))
			progress = add_pair_in_epoch(rseq, &binding->steps[0].cells, count + column,
						     cell + 1, sample, area_control(records),
						     hint >> 32);
	}
	if (UNLIKELY(progress != ADDED_ALL))
		finish_sample(binding, sample, index, progress);
}

/* A negative value may be a large unsigned one, so those take the general way. */
SHORTCUT emit_fine_buckets(struct tally_site *site, const union tally_value *fields, long rseq)
{
	const struct binding *binding = binding_of(site);
	union tally_value value;

	if (!LIKELY(read_field(binding, SHORTCUT_FINE_BUCKETS, fields, &value)) ||
	    UNLIKELY(value.as_signed < 0)) {
		emit_general(site, fields, rseq);
	} else if (LIKELY(value.as_signed > 1)) {
		unsigned int octave = fine_octave(value.as_unsigned);

		count_sample(binding, rseq, value.as_signed, octave, true,
			     fine_column(value.as_unsigned, octave));
	} else {
		count_sample(binding, rseq, value.as_signed, OCTAVE_HINTS - 1 - value.as_signed,
			     true, value.as_signed * (FINE_BUCKETS_PER_OCTAVE - 1));
	}
}

SHORTCUT emit_listed_buckets(struct tally_site *site, const union tally_value *fields, long rseq)
{
	const struct binding *binding = binding_of(site);
	const struct schema *schema = only_schema(binding);
	union tally_value value;

	if (LIKELY(read_field(binding, SHORTCUT_LISTED_BUCKETS, fields, &value)) &&
	    LIKELY(value.as_signed >= 0))
		count_sample(binding, rseq, value.as_signed,
			     listed_bucket_number(binding_part(binding, schema->buckets),
						  PEEK(schema->bucket_count), value.as_signed),
			     false, 0);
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
	case SHORTCUT_FINE_BUCKETS:
		return emit_fine_buckets;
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

	if (!step->cells.cpu_limit || binding->context_mask || (schema && !schema->is_plain))
		return 0;
	if (filter && !schema && adds_one)
		choose_for_filter(binding, step, filter);
	if (filter || !schema)
		return 0;
	if (schema->kind == RECORD_BUCKET && schema->bucketing != BUCKETS_REAL &&
	    !schema->label_count) {
		binding->shortcut =
			(schema->bucket_count ? SHORTCUT_LISTED_BUCKETS : SHORTCUT_FINE_BUCKETS) +
			(step->operand & OPERAND_POSITION);
		return bucket_hint_count(schema);
	}
	if (!adds_one || schema->label_count != 1)
		return 0;
	binding->shortcut = (schema->labels[0] & OPERAND_STRING ? SHORTCUT_STRING_LABEL
								: SHORTCUT_INTEGER_LABEL) +
			    (schema->labels[0] & OPERAND_POSITION);
	return 1U << LABEL_HINT_BITS;
}
