/*
 * Finds the fine bucket of a histogram's sample. The buckets are those of schema 4 in Prometheus
 * and OpenTelemetry: number i has the magnitudes above 2^((i - 1) / 16), up to 2^(i / 16).
 *
 * Octave e is the magnitudes above 2^e, up to 2^(e + 1). Its 16 columns are the buckets from
 * 16e + 1 on. No step rounds, so every integer and double is in the bucket that the definition
 * says.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/cells.h"

/*
 * A mantissa is a magnitude that is scaled to lie above 2^63, up to 2^64, less 1. This is the
 * largest of each column: 2^((column + 1) / 16) times 2^63, rounded down, less 1.
 */
static const uint64_t fine_column_ends[FINE_BUCKETS_PER_OCTAVE] = {
	0x85aac367cc487b13, 0x8b95c1e3ea8bd6e5, 0x91c3d373ab11c335, 0x9837f0518db8a96e,
	0x9ef5326091a111ac, 0xa5fed6a9b15138e9, 0xad583eea42a14ac5, 0xb504f333f9de6483,
	0xbd08a39f580c36bd, 0xc5672a115506dadc, 0xce248c151f8480e2, 0xd744fccad69d6af3,
	0xe0ccdeec2a94e110, 0xeac0c6e7dd24392d, 0xf5257d152486cc2b, 0xffffffffffffffff,
};

/* The column in which each 32nd of an octave begins. None reaches past the next column. */
#define FINE_GUESS_BITS 5
static const uint8_t fine_column_guesses[1 << FINE_GUESS_BITS] = {
	0, 0, 1,  2,  2,  3,  3,  4,  5,  5,  6,  6,  7,  7,  8,  8,
	9, 9, 10, 10, 11, 11, 12, 12, 12, 13, 13, 14, 14, 14, 15, 15,
};

/* For a magnitude of 2 or more. */
static inline unsigned int fine_octave(uint64_t magnitude)
{
	return 63 ^ __builtin_clzll(magnitude - 1);
}

static inline size_t fine_column(uint64_t magnitude, unsigned int octave)
{
	/* The octave's last magnitude shifts to 0, and so becomes the largest mantissa. */
	uint64_t mantissa = (magnitude << (~octave & 63)) - 1;
	size_t guess =
		fine_column_guesses[(mantissa >> (63 - FINE_GUESS_BITS)) - (1 << FINE_GUESS_BITS)];

	return guess + (mantissa > fine_column_ends[guess]);
}

/* For a magnitude of 1 or more. */
static inline int fine_bucket_of_integer(uint64_t magnitude)
{
	if (magnitude == 1)
		return 0;

	unsigned int octave = fine_octave(magnitude);

	return (int)(octave * FINE_BUCKETS_PER_OCTAVE + fine_column(magnitude, octave) + 1);
}

/* For the bits of a finite double that is not 0. The sign is ignored. */
static inline int fine_bucket_of_double(uint64_t bits)
{
	uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1);
	int exponent = (int)(bits >> 52 & 0x7ff);

	return fine_bucket_of_integer(exponent ? fraction | UINT64_C(1) << 52 : fraction) +
	       ((exponent ? exponent : 1) - 1075) * FINE_BUCKETS_PER_OCTAVE;
}
