/*
 * An emitter writes the code for one event, and is what the files of this folder share.
 * Throughout a program:
 *
 *   R6  the kernel's context for the event
 *   R7  the system call's row of parameters
 *   R8  the scratch, if the event has taken one
 *   R9  for any part to keep a value in across calls
 */
#pragma once

#include "consumerd/emit/programs.h"
#include "proto/segment.h"
#include "rules/filter/program.h"

#define CONTEXT R6
#define ROW R7
#define SCRATCH R8

/* A string that takes no more, with its terminator, needs no scratch. */
#define SHORT_TEXT_SIZE 32

/* A program's stack, as offsets from FRAME. */
enum {
	AT_INDEX = -8, /* the key of an array */
	AT_READ = -24, /* where a helper reads to: 16 bytes */
	AT_AMOUNT = -32,
	AT_DURATION = -40,   /* negative if unknown */
	AT_DEFERRAL = -40,   /* its address, or 0; an entry has no duration */
	AT_IS_HANDED = -40,  /* for SITE_FORGETS_UNLESS_HANDED, which has neither */
	AT_WORD_COUNT = -48, /* of the identity */
	AT_ID = -56,
	AT_KEPT = -56, /* R9, during an access, which reads no ID */
	AT_EXTENTS = -64,
	AT_ADDRESS = -64, /* likewise */
	AT_EXTENT_COUNT = -72,
	AT_PAIR = -80, /* the address of the open pair that the steps have taken */
	AT_IDENTITY = AT_PAIR - NARROW_IDENTITY_SIZE,
	AT_TEXTS = AT_IDENTITY - 2 * SHORT_TEXT_SIZE,
	AT_VALUES = AT_TEXTS - FILTER_LIMIT_STACK * 8,
};

/* Calls go two deep, and the kernel rounds each frame up to a multiple of this. */
#define FUNCTION_FRAME_SIZE 32

_Static_assert(AT_VALUES - 2 * FUNCTION_FRAME_SIZE >= -512, "the most that the kernel allows");

/*
 * A tracepoint or a probe whose program returns 0 is hidden from every perf event on the machine,
 * and the other kinds do not look.
 */
#define RETURN_VALUE 1

struct row {
	ARRAY(uint64_t);
	uint32_t number;
};

/* See deferral.h. */
enum deferring {
	DEFERRING_NOTHING,
	DEFERRING_STEPS,
	DEFERRING_RESUMES,
};

/* A field of the event, or a context field. */
struct operand {
	enum field_type type;
	const struct recipe *recipe; /* NULL for a context field */
	enum context_field context;
	enum decoding decoding;
	uint64_t thread_label; /* for $app.NAME, the digest of that name */

	/* If an open pair has it. The rest is then as it was at the beginning. */
	const struct kept_field *kept;
};

struct emitter {
	const struct emit_env *env;
	struct code *code;
	struct automata *automata;
	const struct kernel_event *event;

	/* Takes what differs between events that can share their code. NULL if none can. */
	struct row *row;

	/* Where to go when the current step has to be dropped. */
	label_t drops[DROP_REASON_COUNT];
	label_t unmapped; /* a string of the process is not in memory */

	bool may_sleep; /* see emit_touching() */
	enum deferring deferring;
	bool *reads_strings; /* by step, once it has been emitted */
	uint32_t used_contexts;
	struct operand used_texts[DEFERRED_TEXTS];
	size_t used_text_count;

	/* Whose pair the current steps end, if any; see pairs.h. */
	const struct pairing *pairing;
	const label_t *unmatched; /* where its fields lead, in the code for an end without a pair */

	/* The trigger whose scope has been tested for all the steps, or 0. */
	uint64_t tested_scope;

	/* What the code so far expects to have been prepared. */
	bool needs_scratch;
	bool needs_duration;
	bool needs_strings; /* of the process */
};

/* Memory that a program can write. */
struct buffer {
	enum reg base;
	int32_t offset;
	bool adds_r9;
};

/* Loads a number that need not be the same for all the events that share this code. */
void emit_parameter(struct emitter *emitter, enum reg to, uint64_t value);

/* 0 if the kernel does not tell, which fails the code. */
int32_t emitter_fact(struct emitter *emitter, enum kernel_fact fact);

/* Gives in R0 the value at @index, or NULL. */
void emit_array_lookup(struct code *code, int map, enum reg index);

/* Gives in R0 the value that @task has, or NULL. */
void emit_task_lookup(struct code *code, int map, enum reg task, bool creates);

/* Gives in R0 the CPU whose cells this one uses: those beyond the store's count share them. */
void emit_cpu(struct code *code, const struct store *store);

/* Gives in R0 this CPU's cell with the number in R9, or goes to @none. */
void emit_cell_lookup(struct code *code, const struct store *store, label_t none);

/* Adds 1 to this CPU's cell with the number in R9. */
void emit_increment(struct code *code, const struct store *store);

/*
 * Adds R1 to the struct wide at R0, as wide_add() would. R5 is R1's sign bit, or 0 if it has none.
 */
void emit_wide_addition(struct code *code);

/* Notes that the step's metric has missed an event, for the reason in R9. */
void emit_blame(struct emitter *emitter, const Tracer__Step *step);

/*
 * Goes to @fails unless the current task is in @scope. None is in NULL. A program that @is_at_exec
 * may run before the scope's own, so it takes a task that waits for its exec too.
 */
void emit_scope_check(struct code *code, const struct scope *scope, bool is_at_exec, label_t fails);
bool event_begins_program(const struct kernel_event *event);
void emit_cgroup_check(struct code *code, const struct scope *scope, label_t fails);

/* The same for the task that the step's event is about. Any other step passes. It spoils R9. */
void emit_step_scope_check(struct emitter *emitter, const Tracer__Step *step, label_t fails);

/*
 * For the thread ID in R0, gives in R1 the address of its word of the set in @map, and in R2 its
 * bit.
 */
void emit_thread_bit(struct code *code, int map);

/* Gives in R0 the @size bytes of the kernel's memory at @offset from R0, or 0. */
void emit_follow_pointer(struct code *code, int32_t offset, unsigned int size);

/* Has every drop, from here on, go to @label. */
void emitter_route_drops(struct emitter *emitter, label_t label);

/* The scopes of some steps, if each has one and they are few. Zero is empty. */
struct gate {
	bool is_at_exec;
	const struct scope *scopes[4];
	size_t count;
	bool is_open; /* it would have to let any task through */
};

void gate_add_steps(struct gate *gate, const struct emit_env *env, const Tracer__Binding *binding);

/* Goes to @fails if the task is in none of them. It spoils R9. */
void emit_gate(struct code *code, const struct gate *gate, label_t fails);

/*
 * Fills the emitter's code, which has to be empty, with a finished piece that ends the program.
 * If the event's duration is needed, *@epoch is that of its stamps: a new one, if it was 0.
 */
int emit_event(struct emitter *emitter, const Tracer__Binding *binding, uint64_t *epoch);

/* Never 0, and fits in 32 bits. */
uint64_t stamp_epoch_new(const struct store *store);
