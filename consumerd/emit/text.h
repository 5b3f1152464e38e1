/*
 * These emit the comparisons of strings, which give 0 or 1 in R0. If the answer lies beyond the
 * part of a string that a program reads, the step is dropped.
 */
#pragma once

#include "consumerd/emit/emitter.h"

void emit_match(struct emitter *emitter, const struct operand *text, const char *pattern);
void emit_same_text(struct emitter *emitter, const struct operand *left,
		    const struct operand *right);
