/* A sample's values, summed over its groups, the shared one included, and over their CPUs. */
#pragma once

#include "sessiond/model/sample.h"

/*
 * By key index, for the caller to free; NULL if memory runs out. Each group's values wrap at its
 * own width first. A total is marked if one of them is, or if it does not fit in 64 bits.
 */
struct value *totals_of_sample(const struct sample *sample);
