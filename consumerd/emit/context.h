/* Emits the reading of the context fields that are integers. */
#pragma once

#include "consumerd/emit/emitter.h"

/* Gives it in R0, and spoils R9. */
void emit_context(struct emitter *emitter, enum context_field field);
