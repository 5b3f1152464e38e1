#include "libctl/event/shortcut.h"

#include <string.h>

#include "libctl/event/add.h"
#include "libctl/event/field-key.h"
#include "libctl/event/image.h"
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

/*
 * What a shortcut remembers of a record. It holds while the segment has the same stamp, which the
 * add compares. A thread that finds the record takes the hint first, and only then reads the stamp.
 * So the other members are never older than a stamp that was read before them.
 */
struct hint {
	uint64_t stamp;
	uintptr_t count; /* the address of CPU 0's cell, or row; 0 while a label's hint is empty */
	union {
		struct {
			uint64_t first_word; /* of the identity */
			const struct segment_record *record;
		};
		struct {
			uintptr_t sum;

			/* Samples from the first, up to before the second, change no extreme. */
			uint64_t low;
			uint64_t high; /* 0 while a bucket's hint is empty */
		};
	};
};

/* No stamp, and yet near enough to each for add_pair_under_stamp(). */
#define HINT_TAKEN INT64_MAX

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

HOT struct hint *hint_at(const struct binding *binding, size_t index)
{
	return (struct hint *)(only_schema(binding) + 1) + index;
}

/* Also where it is not to be read, in a plan that has turned to zeros. */
HOT const struct segment_control *control_of(const struct binding *binding)
{
	return area_control(PEEK(only_schema(binding)->room.records));
}

/* A record in the open area, and the addresses that a hint has of it. */
struct finding {
	uint64_t stamp;
	const struct segment_record *record; /* NULL if there is none, or it is corrupt */
	uintptr_t cell;
};

/* 0 for none, or one that is out of bounds. */
HOT uintptr_t address_of(const struct binding *binding, uint32_t cell)
{
	uintptr_t first = PEEK(binding->steps[0].cells.first);

	return cell && cell < PEEK(only_schema(binding)->room.cell_limit)
		       ? first + cell * sizeof(int64_t)
		       : 0;
}

HOT struct finding search(const struct binding *binding, const struct identity *identity)
{
	const struct room *room = &only_schema(binding)->room;
	char *records = PEEK(room->records);
	struct finding finding = { 0 };
	uint32_t *vacancy;

	if (UNLIKELY(!records))
		return finding;
	finding.stamp = LOAD(area_control(records)->stamp);
	finding.record = record_find(room, records, (uint32_t)finding.stamp, identity, &vacancy);
	if (LIKELY(finding.record))
		finding.cell = address_of(binding, PEEK(finding.record->cell));
	if (UNLIKELY(!finding.cell))
		finding.record = NULL;
	return finding;
}

static bool take_hint(struct hint *hint, uint64_t stamp)
{
	return stamp != HINT_TAKEN && __sync_bool_compare_and_swap(&hint->stamp, stamp, HINT_TAKEN);
}

HOT struct hint *hint_for(const struct binding *binding, const struct identity *identity)
{
	return hint_at(binding, identity->hash >> (64 - LABEL_HINT_BITS));
}

/* The record is not looked at under an old stamp, which could bring back a page that was wiped. */
HOT bool count_by_hint(const struct binding *binding, const struct identity *identity, long rseq)
{
	const struct hint *hint = hint_for(binding, identity);
	const struct segment_control *control = control_of(binding);
	uint64_t stamp = LOAD(hint->stamp);
	uintptr_t count = LOAD(hint->count);

	if (UNLIKELY(!count) || UNLIKELY(PEEK(hint->first_word) != identity->words[0]))
		return false;
	if (identity->word_count > 1) {
		const struct segment_record *record = PEEK(hint->record);

		if (UNLIKELY(!PEEK(binding->shortcut)) || UNLIKELY(stamp != PEEK(control->stamp)))
			return false;
#pragma GCC unroll 4
		for (size_t i = 1; i < identity->word_count; i++)
			if (UNLIKELY(((const uint64_t *)(record + 1))[i] != identity->words[i]))
				return false;
	}
	return add_one_under_stamp(rseq, &binding->steps[0].cells, count, control, stamp);
}

static __attribute__((noinline)) void learn_label(const struct binding *binding,
						  const struct identity *identity, uint64_t stamp)
{
	struct hint *hint = hint_for(binding, identity);

	if (!take_hint(hint, stamp))
		return;

	struct finding finding = search(binding, identity);

	/* An empty hint's stamp is the first epoch's too, so another key may just have got it. */
	if (finding.record && (finding.stamp != stamp || !PEEK(hint->count))) {
		STORE(hint->first_word, identity->words[0]);
		STORE(hint->record, finding.record);
		STORE(hint->count, finding.cell);
		stamp = finding.stamp;
	}
	STORE(hint->stamp, stamp);
}

/* The first key to find a hint free or out of date keeps it, so threads never fight over one. */
static bool count_by_search(const struct binding *binding, const struct identity *identity,
			    long rseq)
{
	const struct hint *hint = hint_for(binding, identity);
	const struct segment_control *control = control_of(binding);
	struct finding finding = search(binding, identity);
	uint64_t stamp = PEEK(hint->stamp);

	if (!finding.record)
		return false;
	if (UNLIKELY(stamp != finding.stamp || !PEEK(hint->count)))
		learn_label(binding, identity, stamp);
	return add_one_under_stamp(rseq, &binding->steps[0].cells, finding.cell, control,
				   finding.stamp);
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

/* The next of @text. Says whether that goes on. */
HOT bool push_word(struct identity *identity, const char *text)
{
	uint64_t word;
	bool goes_on = text_read_word(text + identity->word_count * sizeof(word), &word);

	identity_push(identity, word);
	return goes_on;
}

static __attribute__((noinline)) void search_words(struct tally_site *site,
						   const union tally_value *fields, long rseq,
						   const struct binding *binding, const char *text)
{
	uint64_t words[SHORT_LABEL_WORDS];
	struct identity identity = identity_begin(only_schema(binding), words);
	bool goes_on = true;

	while (goes_on && identity.word_count < SHORT_LABEL_WORDS)
		goes_on = push_word(&identity, text);
	if (goes_on || !count_by_search(binding, &identity, rseq))
		emit_general(site, fields, rseq);
}

/* Unrolled, so that the identity stays in registers, and its length takes one branch in all. */
static __attribute__((noinline)) void count_words(struct tally_site *site,
						  const union tally_value *fields, long rseq,
						  const struct binding *binding, const char *text,
						  uint64_t first_word)
{
	uint64_t words[SHORT_LABEL_WORDS];
	struct identity identity = identity_begin(only_schema(binding), words);
	bool is_counted;

	identity_push(&identity, first_word);
	if (!push_word(&identity, text))
		/* NOLINTNEXTLINE(bugprone-branch-clone): each has another length */
		is_counted = count_by_hint(binding, &identity, rseq);
	else if (!push_word(&identity, text))
		is_counted = count_by_hint(binding, &identity, rseq);
	else
		is_counted = !push_word(&identity, text) && count_by_hint(binding, &identity, rseq);
	if (UNLIKELY(!is_counted))
		search_words(site, fields, rseq, binding, text);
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
		count_words(site, fields, rseq, binding, value.as_string, word);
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

/* Keeps the hint as it is if the record has no row for each CPU, or no extremes just now. */
static void learn_bucket(const struct binding *binding, union tally_value sample, struct hint *hint)
{
	const struct schema *schema = only_schema(binding);
	uint64_t only_word;
	struct identity identity = identity_begin(schema, &only_word);
	uint64_t stamp = PEEK(hint->stamp);

	if (!take_hint(hint, stamp))
		return;
	identity_push(&identity, place_of(binding, schema, 0, sample).word);

	struct finding finding = search(binding, &identity);

	if (finding.record) {
		const struct record_details *details = record_details(finding.record);
		uint64_t zero = schema->rank_flip;
		uint64_t minimum = ~PEEK(details->minimum);
		uint64_t maximum = PEEK(details->maximum);
		uintptr_t count = schema->bucketing == BUCKETS_FINE
					  ? address_of(binding, PEEK(details->row))
					  : finding.cell;

		if (count && minimum <= maximum && maximum >= zero) {
			STORE(hint->count, count);
			STORE(hint->sum, finding.cell + sizeof(int64_t));
			STORE(hint->low, minimum > zero ? minimum - zero : 0);
			STORE(hint->high,
			      (maximum - zero < SIGN_BIT ? maximum - zero + 1 : SIGN_BIT));
			stamp = finding.stamp;
		}
	}
	STORE(hint->stamp, stamp);
}

/* Does the rest for a sample that is extreme, or was interrupted, or whose hint is out of date. */
static __attribute__((noinline)) void finish_sample(const struct binding *binding, uint64_t value,
						    struct hint *hint, enum progress progress)
{
	union tally_value sample = { .as_unsigned = value };

	field_key_finish(binding, &binding->steps[0], sample, progress);
	learn_bucket(binding, sample, hint);
}

/* Keeps plain loads in order. Unlike atomic ones, compilers fold those into other instructions. */
#define THEN() __atomic_signal_fence(__ATOMIC_SEQ_CST)

/* Each bucket has a hint of its own. */
HOT void count_sample(const struct binding *binding, long rseq, uint64_t sample, size_t index,
		      size_t column)
{
	struct hint *hint = hint_at(binding, index);
	uint64_t stamp = hint->stamp;
	enum progress progress = ADDED_NOTHING;

	THEN();
	if (LIKELY(sample < hint->high)) {
		THEN();
		if (LIKELY(sample >= hint->low)) {
			uintptr_t count = hint->count;
			uintptr_t sum = hint->sum;
			const struct segment_control *control = control_of(binding);

			THEN();
			progress = add_pair_under_stamp(rseq, &binding->steps[0].cells,
							count + column * sizeof(int64_t), sum,
							(int64_t)sample, control, stamp);
		}
	}
	if (UNLIKELY(progress != ADDED_ALL))
		finish_sample(binding, sample, hint, progress);
}

/* A negative value may be a large unsigned one, so those take the general way. */
SHORTCUT emit_fine_buckets(struct tally_site *site, const union tally_value *fields, long rseq)
{
	const struct binding *binding = binding_of(site);
	union tally_value value;
	bool is_ours = read_field(binding, SHORTCUT_FINE_BUCKETS, fields, &value);

	if (LIKELY(is_ours) && LIKELY(value.as_signed > 1)) {
		size_t octave = fine_octave(value.as_unsigned);

		count_sample(binding, rseq, value.as_unsigned, octave,
			     fine_column(value.as_unsigned, octave));
	} else if (is_ours && value.as_signed >= 0) {
		count_sample(binding, rseq, value.as_unsigned, OCTAVE_HINTS - 1 - value.as_unsigned,
			     value.as_unsigned * (FINE_BUCKETS_PER_OCTAVE - 1));
	} else {
		emit_general(site, fields, rseq);
	}
}

SHORTCUT emit_listed_buckets(struct tally_site *site, const union tally_value *fields, long rseq)
{
	const struct binding *binding = binding_of(site);
	const struct schema *schema = only_schema(binding);
	union tally_value value;

	if (LIKELY(read_field(binding, SHORTCUT_LISTED_BUCKETS, fields, &value)) &&
	    LIKELY(value.as_signed >= 0))
		count_sample(binding, rseq, value.as_unsigned,
			     listed_bucket_number(binding_part(binding, schema->buckets),
						  PEEK(schema->bucket_count), value.as_signed),
			     0);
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

static bool adds_one(const struct step *step)
{
	return !step->operand && step->amount == 1;
}

void shortcut_choose_for_filter(struct binding *binding, const struct step *step,
				const struct filter_bound *filter)
{
	const struct filter_test *test = filter->tests;
	uint32_t field = test->head & FILTER_TEST_INDEX;

	if (!step->cells.cpu_limit || binding->context_mask || !adds_one(step))
		return;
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

size_t shortcut_choose_for_schema(struct binding *binding, const struct step *step,
				  const struct schema *schema)
{
	if (!schema->is_plain || binding->context_mask)
		return 0;
	if (schema->kind == RECORD_BUCKET && schema->bucketing != BUCKETS_REAL &&
	    !schema->label_count) {
		binding->shortcut =
			(schema->bucket_count ? SHORTCUT_LISTED_BUCKETS : SHORTCUT_FINE_BUCKETS) +
			(step->operand & OPERAND_POSITION);
		return (schema->bucket_count ? schema->bucket_count + 1 : OCTAVE_HINTS) *
		       sizeof(struct hint);
	}
	if (!adds_one(step) || schema->label_count != 1)
		return 0;
	binding->shortcut = (schema->labels[0] & OPERAND_STRING ? SHORTCUT_STRING_LABEL
								: SHORTCUT_INTEGER_LABEL) +
			    (schema->labels[0] & OPERAND_POSITION);
	return sizeof(struct hint) << LABEL_HINT_BITS;
}
