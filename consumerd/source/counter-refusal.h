/* Says why a counter could not be opened, and what to do about it. */
#pragma once

#include "consumerd/source/counter.h"

/*
 * "EVENT: cause (remedy)" for @err, a negative errno value, or NULL if out of memory. It may ask
 * the kernel, so first close what was opened. The counter needed @descriptor_count descriptors.
 */
char *counter_refusal(const struct counter_options *options, int err, size_t descriptor_count);
