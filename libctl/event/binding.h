/*
 * What one site has to do for an event, in the form that events run.
 *
 * Bindings are immutable, with one exception: the memory of a long-retired plan is given back, and
 * reads as zeros from then on, possibly under a thread that was stopped in the middle of an event.
 * Zeros must therefore be harmless at any moment. So a binding refers to its own parts by offsets,
 * and whatever is checked before it is used is read just once, with PEEK().
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <tally/site.h>

#include "proto/bounds.h"
#include "proto/field.h"
#include "proto/filter-bound.h"
#include "proto/wide.h"

#define PEEK(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)

/* One word, so that its parts cannot disagree. 0 is no operand. */
typedef uint32_t operand_t;

#define OPERAND_PRESENT 0x100u
#define OPERAND_CONTEXT 0x200u
#define OPERAND_STRING 0x400u
#define OPERAND_UNSIGNED 0x800u
#define OPERAND_INDEX 0xffu

/* What operands read. */
struct event {
	const union tally_value *fields;
	const union tally_value *context;
};

static inline union tally_value operand_value(operand_t operand, struct event event)
{
	return (operand & OPERAND_CONTEXT ? event.context : event.fields)[operand & OPERAND_INDEX];
}

/* Where a segment's cells are. */
struct cells {
	uintptr_t first; /* CPU 0's rseq cell, of a given slot */
	uintptr_t plane_size;
	uint32_t cpu_count;
};

struct rival {
	uint32_t filter;
	uint32_t key; /* a string */
};

/* How a step makes its key from fields. */
struct family {
	uint64_t id;
	char *segment;
	char *records;
	uint32_t link_limit;
	uint32_t slot_limit; /* for the first slot of a record */
	uint32_t max_key_count;
	uint32_t kind; /* an enum record_kind */
	uint32_t name; /* a string */
	uint32_t label_count;
	operand_t labels[LIMIT_LABELS];
	uint32_t label_names[LIMIT_LABELS];
	uint32_t bucket_count;
	uint32_t buckets;
	uint32_t rival_count;
	uint32_t rivals;
};

struct step {
	struct cells cells; /* of its slot; of slot 0 with a family */
	uint32_t filter;
	uint32_t family;
	uint32_t skip;
	operand_t operand;
	_Alignas(8) int64_t amount;
};

/* The commonest bindings, which have one step, get code of their own. */
enum shape {
	SHAPE_GENERAL,
	SHAPE_RANGE_FILTER,
	SHAPE_STRING_FILTER,
	SHAPE_ONE_LABEL, /* these two have their family right after the step */
	SHAPE_HISTOGRAM,
};

struct binding {
	uint32_t shape;
	uint32_t step_count;
	uint32_t context_mask;
	bool needs_fields;
	struct filter_test test; /* of a filter shape */
	struct step steps[];
};

_Static_assert(offsetof(struct binding, steps) == sizeof(struct binding) &&
		       sizeof(struct binding) % 8 == 0 && sizeof(struct step) % 8 == 0,
	       "parts follow one another with no gap");

/* Offsets count from the binding's start, and 0 stands for none. */
static inline const void *binding_part(const struct binding *binding, uint32_t offset)
{
	return (const char *)binding + offset;
}

static inline bool binding_filter_passes(const struct binding *binding, uint32_t filter,
					 struct event event)
{
	return !filter ||
	       filter_bound_matches(binding_part(binding, filter), event.fields, event.context);
}

static inline struct wide step_amount(const struct step *step, struct event event)
{
	operand_t operand = PEEK(step->operand);

	if (!operand)
		return (struct wide){ .value = step->amount };

	int64_t value = operand_value(operand, event).as_signed;

	return (struct wide){ .value = value, .wraps = (operand & OPERAND_UNSIGNED) && value < 0 };
}
