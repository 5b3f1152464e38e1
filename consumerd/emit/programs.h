/*
 * This folder turns a plan into BPF instructions, and these are the programs that it can make.
 * Nothing here loads or attaches one: that is for consumerd/tracer/.
 */
#pragma once

#include "consumerd/bpf/kernel.h"
#include "consumerd/bpf/schema.h"
#include "consumerd/bpf/store.h"
#include "consumerd/emit/code.h"
#include "kernel/catalogue/event.h"

/* The tasks that one trigger is limited to, as a map that programs ask. */
struct scope {
	uint64_t trigger;
	uint64_t serial; /* tells it from one that a killed consumer made for that trigger */
	bool is_cgroup;
	uint32_t cgroup_level; /* of the one whose ID the map has; 0 if it has the cgroup itself */
	uint64_t cgroup_id;    /* when it was opened; 0 for none */
	int map;
	bool is_wanted;
};

/*
 * A trigger's other maps are kept, handed over and retired among the scopes, as side maps. In place
 * of the trigger they have a key, which is no trigger's ID.
 */
static inline uint64_t side_map_key(uint64_t number)
{
	return number | UINT64_C(1) << 63;
}

struct scopes {
	ARRAY(struct scope);
};

struct candidate {
	uint64_t trigger; /* first, so that they compare as numbers */
	bool is_left_out;
};

/* The triggers of a program, ascending, when the kernel will not take them all. */
struct candidates {
	ARRAY(struct candidate);
};

/* What a tracer's programs are made against. */
struct emit_env {
	struct store *store;
	struct schemas *schemas;
	const struct scopes *scopes;
	struct offsets *offsets;
	struct fault *fault;
	const struct candidates *candidates; /* NULL if every trigger has a place */
	bool is_trial;                       /* it is only to see whether a rule can be counted */
	bool has_two_areas;                  /* as in the plan */
	ProtobufCBinaryData series;          /* likewise */
	const struct pairings *pairings;     /* may be NULL */
};

typedef uint16_t automaton_row_t[256];

/* The tables that one program matches patterns by, one after another; see text.c. */
struct automata {
	ARRAY(struct automaton);
	ARRAY(automaton_row_t) rows;
};

/* What the code says in place of the maps of its own, which are made when it is loaded. */
enum {
	STAND_IN_ROWS = -2,
	STAND_IN_AUTOMATA = -3,
	STAND_IN_TIMERS = -4,
};

/* In nanoseconds. */
struct sampling_timer {
	uint64_t next_due;
	uint64_t period;
};

/* If a program has any, the first is its main code; see functions.h. */
struct linked_function {
	uint32_t start;
	uint32_t argument_count;
	uint32_t buffer_size; /* 0 unless the first argument is a pointer */
};

/* Zero is empty. An error in emitting it is in its code. */
struct program {
	struct code code;
	ARRAY(struct linked_function) functions;
	struct automata automata;
	uint64_t *rows; /* for system calls, SYSCALL_ROWS rows of parameters */
	size_t row_size;
	bool defers;         /* see deferral.h */
	bool follows_timers; /* a struct sampling_timer for each CPU; see samples.h */
};

void program_release(struct program *program);
#define AUTO_PROGRAM __attribute__((cleanup(program_release))) struct program

/* An event, and the steps that it is to take. */
struct target {
	const struct kernel_event *event;
	const Tracer__Binding *binding;
	uint64_t hook; /* the same for the sites of one probe, and for no others */
};

struct targets {
	ARRAY(struct target);
};

struct scope *scopes_find(const struct scopes *scopes, uint64_t trigger);

/* False for a step of a newer release, which no program has. */
bool step_is_known(const Tracer__Step *step);
bool env_leaves_out(const struct emit_env *env, const Tracer__Step *step);

/* Counts one tracepoint, or one site of a probe. */
void emit_counting(struct program *program, const struct emit_env *env, struct target target);

/*
 * These count the system calls of @targets, each only its own kind. The first fills @epochs, which
 * is 0 for the rows that need no stamp, and the second stamps the entries of the others.
 */
void emit_syscall_exits(struct program *program, const struct emit_env *env,
			const struct targets *targets, uint64_t epochs[SYSCALL_ROWS]);
void emit_syscall_entries(struct program *program, const struct emit_env *env,
			  const struct targets *targets, const uint64_t epochs[SYSCALL_ROWS]);

/* For the exits too, if the program for the entries defers. */
void emit_syscall_resumptions(struct program *program, const struct emit_env *env,
			      const struct targets *targets);

/* Marks in @map the tasks of @scope: at a fork, at an exec, or in a walk of all, as @hook says. */
void emit_scope_marking(struct program *program, const struct emit_env *env, int map,
			const Tracer__Scope *scope, enum kernel_fact hook);

enum task_logger {
	LOGS_FORKS,   /* at task_newtask */
	LOGS_MOVES,   /* at cgroup_attach_task */
	LOGS_PARENTS, /* in a walk of all tasks */
};

/* @map is a task log; see proto/task-log.h. */
void emit_task_logger(struct program *program, const struct emit_env *env, int map,
		      enum task_logger logger);

/* At cgroup_mkdir: puts in @map the ID of a cgroup whose path from the root is @name. */
void emit_cgroup_follower(struct program *program, const struct emit_env *env, int map,
			  const char *name);

/*
 * At sched_process_exec: counts a drop for each scoped step of a uprobe whose scope runs a program
 * that goes by @path, but is none of the files of @targets. With @is_of_libraries, it is for
 * sys_enter, and for a scope that loads such a one.
 */
void emit_unprobed_check(struct program *program, const struct emit_env *env,
			 const struct targets *targets, const char *path, bool is_of_libraries);

/*
 * A program that counts cannot wait for a page, and a string that a function is given may be in one
 * that nothing has touched. This one may sleep. It runs first at the uprobe, and only reads.
 */
bool event_needs_touching(const struct kernel_event *event);
void emit_touching(struct program *program, const struct emit_env *env,
		   const struct kernel_event *event);

/* Runs the program at @index of @jumps. Replacing that misses no event, nor doubles one. */
void emit_dispatcher(struct program *program, int jumps, uint32_t index);

/* Does nothing. */
void emit_idle(struct program *program);
