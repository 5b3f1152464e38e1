/* Emits all that one event does. */
#pragma once

#include "consumerd/emit/emitter.h"

/*
 * A tracepoint or a probe whose program returns 0 is hidden from every perf event on the machine,
 * and the other kinds do not look.
 */
#define RETURN_VALUE 1

/*
 * Fills the emitter's code, which has to be empty, with a finished piece that ends the program.
 * If the event's duration is needed, *@epoch is that of its stamps: a new one, if it was 0.
 */
int emit_event(struct emitter *emitter, const Tracer__Binding *binding, uint64_t *epoch);
