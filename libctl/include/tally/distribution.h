/* SPDX-License-Identifier: MIT */
#ifndef TALLY_DISTRIBUTION_H
#define TALLY_DISTRIBUTION_H

#include <tally/error.h>
#include <tally/map-values.h>
#include <tally/metric.h>

/**
 * The samples of a histogram, gathered from whichever series and groups the caller chooses. It
 * borrows nothing, and belongs to no handle. Numbers are long doubles, which on 64-bit machines
 * hold any integer field exactly.
 */
struct tally_distribution;

/** How far a percentile can be trusted. */
enum tally_precision {
	TALLY_PRECISION_NONE = 0,  /* no samples, or counts that wrapped or buckets that overlap */
	TALLY_PRECISION_CLOSE = 1, /* within 2.2% of the sample of that rank */
	TALLY_PRECISION_ESTIMATE = 2, /* only known to be in the same bucket as that sample */
	TALLY_PRECISION_AT_MOST = 3,  /* these two are the bound of a bucket that has an open end */
	TALLY_PRECISION_AT_LEAST = 4
};

/** Makes one without samples. The caller destroys it. */
TALLY_API enum tally_error tally_distribution_create(struct tally_distribution **distribution);

/** Frees @distribution. */
TALLY_API void tally_distribution_destroy(struct tally_distribution *distribution);

/** Adds the samples that one group has for @series. A series that has left adds none. */
TALLY_API enum tally_error tally_distribution_add(struct tally_distribution *distribution,
						  const struct tally_series *series,
						  const struct tally_map_values_set *set);

/** Likewise for the CPU @partition_id alone, which has neither extremes nor fine buckets. */
TALLY_API enum tally_error tally_distribution_add_partition(struct tally_distribution *distribution,
							    const struct tally_series *series,
							    const struct tally_map_values_set *set,
							    unsigned int partition_id);

/** Leaves the samples that came after @earlier, which is of the same keys with no clear between. */
TALLY_API enum tally_error tally_distribution_subtract(struct tally_distribution *distribution,
						       const struct tally_distribution *earlier);

/** How many samples it has. */
TALLY_API uint64_t tally_distribution_get_count(const struct tally_distribution *distribution);

/** The least sample. False if that is not known, as after a subtraction that took it away. */
TALLY_API bool tally_distribution_get_minimum(const struct tally_distribution *distribution,
					      long double *minimum);

/** Likewise the greatest. */
TALLY_API bool tally_distribution_get_maximum(const struct tally_distribution *distribution,
					      long double *maximum);

/**
 * The least sample that has @percent, from 0 to 100, of all samples at or below it. It is never
 * outside the minimum and the maximum. With NONE, @value is not written.
 */
TALLY_API enum tally_precision
tally_distribution_get_percentile(const struct tally_distribution *distribution, double percent,
				  long double *value);

/** How many fine buckets have samples. Only a histogram without listed bounds has any. */
TALLY_API size_t
tally_distribution_get_fine_bucket_count(const struct tally_distribution *distribution);

/**
 * Gives how many samples a fine bucket has; they ascend as their samples do. Its samples have the
 * @sign -1, 0 or 1, and a magnitude above 2^((@number - 1) / 16), up to 2^(@number / 16). That is
 * schema 4 of Prometheus and OpenTelemetry. Either output may be NULL.
 */
TALLY_API uint64_t tally_distribution_get_fine_bucket_at_index(
	const struct tally_distribution *distribution, size_t index, int *sign, int *number);

#endif
