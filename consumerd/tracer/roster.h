/*
 * The triggers that share a hook's programs. When the kernel will not take them all, the oldest
 * have their place first, so that no trigger is stopped by a later one.
 */
#pragma once

#include <stdbool.h>

#include "proto/tracer.pb-c.h"

/* Zero is empty. */
struct roster {
	struct member *members; /* ascending by ID */
	size_t count;
};

/* Loads programs for those that are not left out: 0, -E2BIG if they are too much, or -errno. */
typedef int roster_trial(const void *context);

/* Lists the triggers of @bindings, and leaves out those that do not fit. */
int roster_fit(struct roster *roster, const Tracer__Binding *const *bindings, size_t binding_count,
	       roster_trial *trial, const void *context);

/* NULL leaves none out. */
bool roster_leaves_out(const struct roster *roster, uint64_t trigger);

void roster_release(struct roster *roster);
