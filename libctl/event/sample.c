#include "libctl/event/sample.h"

/* The least integer that is not below the sample, or the nearest that an int64_t has. */
static int64_t ceiling_of(operand_t operand, union tally_value sample)
{
	if (!(operand & OPERAND_DOUBLE))
		return operand & OPERAND_UNSIGNED && sample.as_signed < 0 ? INT64_MAX
									  : sample.as_signed;
	if (sample.as_double >= 0x1p63 || sample.as_double <= -0x1p63)
		return sample.as_double > 0 ? INT64_MAX : INT64_MIN;

	int64_t whole = (int64_t)sample.as_double;

	return whole + ((double)whole < sample.as_double);
}

static double double_of(operand_t operand, union tally_value sample)
{
	if (operand & OPERAND_DOUBLE)
		return sample.as_double;
	return operand & OPERAND_UNSIGNED ? (double)sample.as_unsigned : (double)sample.as_signed;
}

/* Of the samples from 2^octave, exclusive, to twice that; of 1 for any octave below 0. */
static struct bucket octave_bucket(int64_t octave)
{
	if (octave < 0)
		return (struct bucket){ 1, 1 };
	if (octave >= 62)
		return (struct bucket){ (INT64_C(1) << 62) + 1, INT64_MAX };
	return (struct bucket){ (INT64_C(1) << octave) + 1, INT64_C(2) << octave };
}

static struct bucket power_of_two_bucket(int64_t sample)
{
	if (sample <= 0)
		return sample ? (struct bucket){ INT64_MIN, -1 } : (struct bucket){ 0, 0 };
	return octave_bucket(sample == 1 ? -1 : (int)fine_octave(sample));
}

static struct place fine_place(operand_t operand, union tally_value sample)
{
	uint64_t bits = sample.as_unsigned;
	bool is_negative = bits & SIGN_BIT && !(operand & OPERAND_UNSIGNED);

	if (!(operand & OPERAND_DOUBLE ? bits & ~SIGN_BIT : bits))
		return (struct place){ .word = CELL_FINE_ZERO };

	int bucket = operand & OPERAND_DOUBLE ? fine_bucket_of_double(bits)
					      : fine_bucket_of_integer(is_negative ? -bits : bits);
	uint32_t detail = is_negative ? CELL_FINE_NEGATIVE - bucket : CELL_FINE_POSITIVE + bucket;
	uint32_t column = (detail - !is_negative) % FINE_BUCKETS_PER_OCTAVE;

	return (struct place){ detail - column, column };
}

static uint32_t real_bucket_number(const double *bounds, uint32_t count, double sample)
{
	uint32_t below = 0;

	while (below < count) {
		uint32_t middle = below + (count - below) / 2;

		if (sample > bounds[middle])
			below = middle + 1;
		else
			count = middle;
	}
	return below;
}

/* In layout 1, the word is the bucket's highest value, as it is for any release's library. */
struct place place_of(const struct binding *binding, const struct schema *schema, operand_t operand,
		      union tally_value sample)
{
	const int64_t *bounds = binding_part(binding, schema->buckets);
	uint32_t count = PEEK(schema->bucket_count);
	uint32_t number;

	switch (schema->bucketing) {
	case BUCKETS_FINE:
		return fine_place(operand, sample);
	case BUCKETS_POWERS_OF_TWO:
		return (struct place){
			.word = power_of_two_bucket(ceiling_of(operand, sample)).highest
		};
	case BUCKETS_LISTED:
		number = listed_bucket_number(bounds, count, ceiling_of(operand, sample));
		return (struct place){ .word = number < count ? bounds[number] : INT64_MAX };
	case BUCKETS_REAL:
		return (struct place){ .word = real_bucket_number((const double *)bounds, count,
								  double_of(operand, sample)) };
	default:
		return (struct place){ 0 };
	}
}

struct bucket bucket_of(const struct binding *binding, const struct schema *schema,
			struct place place)
{
	const int64_t *bounds = binding_part(binding, schema->buckets);
	uint32_t count = PEEK(schema->bucket_count);
	int64_t word = (int64_t)place.word;
	uint32_t number;

	switch (schema->bucketing) {
	case BUCKETS_FINE:
		if (word <= CELL_FINE_ZERO)
			return power_of_two_bucket(word - CELL_FINE_ZERO);
		return octave_bucket((word - 1 - CELL_FINE_POSITIVE) / FINE_BUCKETS_PER_OCTAVE);
	case BUCKETS_POWERS_OF_TWO:
		return power_of_two_bucket(word);
	case BUCKETS_LISTED:
		number = listed_bucket_number(bounds, count, word);
		return (struct bucket){ number ? (int64_t)((uint64_t)bounds[number - 1] + 1)
					       : INT64_MIN,
					word };
	case BUCKETS_REAL:
		return (struct bucket){ word ? bounds[word - 1]
					     : (int64_t)(DOUBLE_INFINITY | SIGN_BIT),
					word < count ? bounds[word] : (int64_t)DOUBLE_INFINITY };
	default:
		return (struct bucket){ 0 };
	}
}
