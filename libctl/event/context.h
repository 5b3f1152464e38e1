/* The context fields of the calling thread. */
#pragma once

#include <stdint.h>
#include <tally/site.h>

#include "rules/field.h"

struct context {
	union tally_value values[CONTEXT_USER_COUNT];
	char procname[CONTEXT_PROCNAME_SIZE];
};

/* Reads those whose bit is in @mask, afresh: a cache would outlive a setuid() or a new name. */
void context_read(struct context *context, uint32_t mask);
