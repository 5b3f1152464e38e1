/*
 * A program finds and changes the pool's records by calling functions, of which it has one copy
 * however many steps it has. The verifier also checks each only once. A function takes its
 * arguments in R1 and up, gives its result in R0, and keeps R6 to R9.
 */
#pragma once

#include "consumerd/emit/emitter.h"

/* Each calls only later ones. Series, records and nodes are given as positions; 0 is none. */
enum function {
	/* (identity, word count): its series, made if need be, or without room its schema's head.
	 */
	FUNCTION_NARROW_SERIES,
	FUNCTION_WIDE_SERIES,

	/* (series, part, blocks): its record, made if need be, or without room that of the head. */
	FUNCTION_RECORD,

	/* (link, key, fresh node): the node of that trie with the key. The fresh one, if none is.
	 */
	FUNCTION_FOLLOW,

	/* (any position in the area, usage, rank): the first block, below CPU 0's cell; or 0. */
	FUNCTION_ALLOCATE,

	/* (sample, its sign bit or 0): its part in a default histogram, above its column. */
	FUNCTION_CLASSIFY,

	/* These count an event in a record, and take as many as they need of (record, number, its
	 * sign bit or 0, classification). For a minimum, the third is the complement. */
	FUNCTION_ADD_EVENT,
	FUNCTION_ADD_AMOUNT,
	FUNCTION_ADD_SAMPLE,
	FUNCTION_ADD_FINE_SAMPLE,
	FUNCTION_ADD_EXTREME,
	FUNCTION_ADD_LAST,
	FUNCTION_COUNT,
};

#define COLUMN_BITS 4

_Static_assert(1 << COLUMN_BITS == FINE_BUCKETS_PER_OCTAVE, "a column fits");

/* Appends the functions that @program calls. It must not run off its end. */
void emit_functions(struct program *program, const struct emit_env *env);

/* The rest is for the files that emit them. */

struct function_body {
	struct code *code;
	const struct emit_env *env;
	const struct pool *pool;
	label_t none; /* returns 0 */
};

/* Gives in R0 the address of the block at @position. */
void emit_block(const struct function_body *body, enum reg position);

/* The same for the item of @size bytes that is number @index of the pool, which R1 to R5 are not.
 */
void emit_item(const struct function_body *body, unsigned int size, enum reg index);

/* Gives in @to the position of the area that @position is in. */
void emit_area_of(const struct function_body *body, enum reg to, enum reg position);

typedef void function_emitter(const struct function_body *body);

/* In record-search.c. */
function_emitter emit_narrow_series, emit_wide_series, emit_record, emit_follow, emit_allocate;

/* In record-adds.c. */
function_emitter emit_classify, emit_add_event, emit_add_amount, emit_add_sample,
	emit_add_fine_sample, emit_add_extreme, emit_add_last;
