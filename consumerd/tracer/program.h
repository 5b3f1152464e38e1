/* Loads programs. Each of these gives a descriptor, or -errno with the fault filled in. */
#pragma once

#include "consumerd/emit/emitter.h"

struct program_kind {
	enum bpf_prog_type type;
	const char *name;

	/* For BPF_PROG_TYPE_TRACING. */
	enum bpf_attach_type attach_type;
	uint32_t hook;
};

/* Finishes @code first. An error in it that has set the fault already keeps its message. */
int program_load(struct code *code, struct program_kind kind, struct fault *fault);

/* For code that may have stand-ins for @automata. */
int program_load_counting(struct code *code, const struct automata *automata,
			  enum bpf_prog_type type, struct fault *fault);

/* Counts one tracepoint, or one site of a probe. */
int program_for_event(const struct workshop *shop, const struct kernel_event *event,
		      const Tracer__Binding *binding, enum bpf_prog_type type);

/*
 * Runs whichever program is at @index of @jumps. Replacing that misses no event, nor doubles one.
 */
int program_dispatcher(int jumps, uint32_t index, enum bpf_prog_type type, struct fault *fault);

/* Does nothing. */
int program_idle(enum bpf_prog_type type, struct fault *fault);
