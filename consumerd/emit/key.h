/* Emits the making of a key from fields, and the counting of an event in its record. */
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
	return step->n_labels || step->histogram || step->statistic;
}

static inline bool step_never_falls(const struct emit_env *env, const Tracer__Step *step)
{
	return env->has_two_areas && !step->is_gauge && !step->histogram && !step->statistic;
}

/* Whether AT_AMOUNT, which is signed, can stand for 2^64 more. */
static inline bool amount_is_unsigned(const struct bound_step *bound)
{
	return *bound->step->amount_field && bound->amount.type == FIELD_UNSIGNED;
}

static inline uint64_t amount_sign_bit(const struct bound_step *bound)
{
	return amount_is_unsigned(bound) ? 0 : SIGN_BIT;
}

void emit_identity(struct emitter *emitter, struct bound_step *bound);

/* Goes to @differs unless the identity spells @text. */
void emit_spelling_check(struct emitter *emitter, const struct bound_step *bound,
			 ProtobufCBinaryData text, label_t differs);

/* Counts the event, and any AT_AMOUNT, in the identity's record, which it adds if need be. */
void emit_record_update(struct emitter *emitter, const struct bound_step *bound);
