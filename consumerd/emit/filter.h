/*
 * This translates a trigger's filter, which comes as a program of rules/filter/program.h, to BPF
 * for the fields of one event.
 */
#pragma once

#include "consumerd/emit/emitter.h"

/* Goes to @fails unless the event passes. @program has to pass filter_verify(). */
void emit_filter(struct emitter *emitter, const uint8_t *program, size_t size, label_t fails);
