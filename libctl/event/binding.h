/*
 * A binding is what one site has to do for an event, in the form that events run: a list of steps,
 * each of which tests a filter and adds to a cell. A site is one TALLY_EVENT() in the program.
 *
 * A binding does not change, apart from the hints that it gathers. But it reads as zeros
 * in a child, and once its plan is long retired, possibly under a thread that was stopped in the
 * middle of an event. Zeros must therefore be harmless at any moment. So a binding refers to its
 * own parts by offsets, and whatever is checked before it is used is read just once, with PEEK().
 * All of a plan turns to zeros at once: a word that is not 0 vouches for those read before it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <tally/site.h>

#include "base/wide.h"
#include "proto/filter-bound.h"
#include "proto/fixed-limits.h"
#include "rules/field.h"

/* For the paths that every event takes, where a call or a taken branch shows in the total. */
#define HOT static inline __attribute__((always_inline))

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define PEEK(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)

/* One word, so that its parts cannot disagree. 0 is no operand. */
typedef uint32_t operand_t;

#define OPERAND_PRESENT 0x100u
#define OPERAND_CONTEXT 0x200u
#define OPERAND_STRING 0x400u
#define OPERAND_UNSIGNED 0x800u
#define OPERAND_POSITION 0xffu

/* What operands read. */
struct event {
	const union tally_value *fields;
	const union tally_value *context;
};

static inline union tally_value operand_value(operand_t operand, struct event event)
{
	return (operand & OPERAND_CONTEXT ? event.context
					  : event.fields)[operand & OPERAND_POSITION];
}

/* Where a segment's cells are. */
struct cells {
	uintptr_t first; /* CPU 0's rseq cell, of a given slot */
	uintptr_t plane_size;
	uint32_t cpu_count;
	uint32_t cpu_limit; /* of restartable sequences; 0 if there are none */
};

struct overlap {
	uint32_t filter;
	uint32_t key; /* a string */
};

/* How a step makes its key from fields. */
struct schema {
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
	uint32_t overlap_count;
	uint32_t overlaps;
};

struct step {
	struct cells cells; /* of its slot; of slot 0 with a schema */
	uint32_t filter;
	uint32_t schema;
	uint32_t skip;
	operand_t operand;
	_Alignas(8) int64_t amount;
};

/* For a filter that compares a field with the start of this, or with all of it. */
struct literal {
	char bytes[16];
	uint32_t compared; /* a bit for each byte */
	bool is_negated;
};

struct binding {
	struct tally_range range;

	/* An enum shortcut, and the field that it reads: one word, so that they cannot disagree. */
	uint32_t shortcut;
	uint32_t step_count;
	uint32_t context_mask;
	uint32_t needs_fields;
	union {
		struct literal literal;
		uint32_t hints; /* where a shortcut remembers the cells of keys */
	};
	struct step steps[];
};

/* What a site that was bound, and is no longer, points to. */
extern const struct binding no_binding __attribute__((visibility("hidden")));

/* NULL if it never had one. */
static inline const struct binding *binding_of(const struct tally_site *site)
{
	return (const struct binding *)__atomic_load_n(&site->binding, __ATOMIC_ACQUIRE);
}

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
