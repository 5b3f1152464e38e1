/* A sample's values, summed over its groups, the shared one included, and over their CPUs. */
#pragma once

#include "sessiond/model/sample.h"

/* Fills the empty @details with all of them, merged, by key index. 0 or -ENOMEM. */
int details_of_sample(const struct sample *sample, cells_t *details);

/*
 * A minimum, maximum or last value is a level, and no group's share of a sum. Given the merged
 * details, this leaves each such key's, rounded, as a cell of CPU 0.
 */
void details_to_levels(const struct keys *keys, cells_t *details);

/* Of one key. */
int64_t sample_total(const struct sample *sample, const struct key *key);

/*
 * By key index, for the caller to free; NULL if memory runs out. Each group's values wrap at its
 * own width first. A total is marked if one of them is, or if it does not fit in 64 bits.
 * @details are from details_of_sample().
 */
struct value *totals_of_sample(const struct sample *sample, const cells_t *details);
