/* A sample is the value that an event gives a histogram. These find the bucket that it falls in. */
#pragma once

#include <stdint.h>

#include "libctl/event/binding.h"
#include "proto/fine-buckets.h"

/* Where a sample counts. */
struct place {
	uint64_t word;   /* the last of its record's identity; for fine buckets, the row's first
			    detail */
	uint32_t column; /* in the row of fine buckets */
};

/* As a record has them. */
struct bucket {
	int64_t lowest;
	int64_t highest;
};

/* Buckets are numbered from 0, in ascending order. */
HOT uint32_t listed_bucket_number(const int64_t *bounds, uint32_t count, int64_t sample)
{
	uint32_t below = 0;

	while (count) {
		uint32_t half = count / 2;
		bool is_above = sample > PEEK(bounds[below + half]);

		below += is_above ? half + 1 : 0;
		count = is_above ? count - half - 1 : half;
	}
	return below;
}

/* A double has to be finite. Zeros if the schema is not a histogram's. */
struct place place_of(const struct binding *binding, const struct schema *schema, operand_t operand,
		      union tally_value sample);

/* The same, and quicker for the usual integer. */
HOT struct place place_of_integer(const struct binding *binding, const struct schema *schema,
				  operand_t operand, union tally_value sample)
{
	if (schema->bucketing != BUCKETS_FINE || UNLIKELY(sample.as_signed <= 1))
		return place_of(binding, schema, operand, sample);

	unsigned int octave = fine_octave(sample.as_unsigned);

	return (struct place){ CELL_FINE_POSITIVE + octave * FINE_BUCKETS_PER_OCTAVE + 1,
			       fine_column(sample.as_unsigned, octave) };
}

/* The bounds of the key that the record at @place feeds. */
struct bucket bucket_of(const struct binding *binding, const struct schema *schema,
			struct place place);
