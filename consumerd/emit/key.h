/* Emits the making of a key from fields, and the search for its record. */
#pragma once

#include "consumerd/emit/emitter.h"

/* A step's fields, as one event has them. */
struct bound_step {
	const Tracer__Step *step;
	struct operand labels[LIMIT_LABELS];
	struct operand amount;
	const Tracer__Schema *schema; /* once its identity has been emitted */
};

static inline bool step_makes_key(const Tracer__Step *step)
{
	return step->n_labels || step->histogram;
}

/* Whether AT_AMOUNT, which is signed, can stand for 2^64 more. */
static inline bool amount_is_unsigned(const struct bound_step *bound)
{
	return *bound->step->amount_field && bound->amount.type == FIELD_UNSIGNED;
}

/* A histogram's sample has to be in AT_AMOUNT. */
void emit_identity(struct emitter *emitter, struct bound_step *bound);

/* Goes to @differs unless the identity spells @text. */
void emit_spelling_check(struct emitter *emitter, const struct bound_step *bound,
			 ProtobufCBinaryData text, label_t differs);

/* Gives in R9 the first cell of the identity's record, which it adds if need be. */
void emit_record_lookup(struct emitter *emitter, const struct bound_step *bound);
