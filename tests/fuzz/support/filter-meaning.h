/* What a verified filter program means, by a plain interpreter, and events to try it on. */
#pragma once

#include "proto/filter-bound.h"
#include "rules/field.h"
#include "tests/fuzz/support/fuzz.h"

enum {
	FIELD_I,
	FIELD_J,
	FIELD_U,
	FIELD_S,
	FIELD_T,
	KERNEL_FIELD_COUNT, /* the kernel's events have no doubles */
	FIELD_D = KERNEL_FIELD_COUNT,
	FIELD_COUNT
};

extern const struct field filter_fields[FIELD_COUNT];

struct filter_event {
	bool is_kernels;
	union tally_value fields[FIELD_COUNT];
	union tally_value context[CONTEXT_COUNT];
};

bool filter_interpret(struct bytes program, const struct filter_event *event);

typedef void filter_trial(struct bytes program, const void *translation, struct filter_event event);

/* The same program always gets the same events. */
void filter_try_events(struct bytes program, filter_trial *trial, const void *translation);
