/* Emits the programs that write proto/task-log.h. */
#include "proto/task-log.h"

#include <unistd.h>

#include "base/clock.h"
#include "consumerd/emit/emitter.h"

#define TASK R7
#define FORKER R8

/* Of task_newtask, of an iterator's context, and of cgroup_attach_task. */
#define NEW_TASK_ARGUMENT 0
#define VISITED_TASK 8
#define CGROUP_ARGUMENT 0
#define MOVED_TASK_ARGUMENT 16

/* Gives it in R0. */
static void read_member(struct emitter *emitter, enum reg base, enum kernel_fact member,
			unsigned int size)
{
	code_op(emitter->code, BPF_MOV, R0, base);
	emit_follow_pointer(emitter->code, emitter_fact(emitter, member), size);
}

/* Replaces the task in @task with the name of its process. It spoils R9. */
static void name_process(struct emitter *emitter, enum reg task)
{
	struct code *code = emitter->code;

	read_member(emitter, task, TASK_GROUP_ID, 4);
	code_op(code, BPF_MOV, R9, R0);
	read_member(emitter, task, TASK_GROUP_LEADER, 8);
	read_member(emitter, R0, TASK_START_SINCE_BOOT, 8);
	code_op_number(code, BPF_DIV, R0, (int32_t)(NS_PER_S / sysconf(_SC_CLK_TCK)));
	code_op_number(code, BPF_LSH, R0, TASK_LOG_PID_BITS);
	code_op(code, BPF_OR, R0, R9);
	code_op(code, BPF_MOV, task, R0);
}

/* Gives in R0 the entry for the name or the PID in @process. */
static void find_entry(struct code *code, int map, enum reg process)
{
	code_op(code, BPF_MOV, R1, process);
	code_op_number(code, BPF_AND, R1, TASK_LOG_ENTRIES - 1);
	code_op_number(code, BPF_MUL, R1, sizeof(struct task_entry));
	code_map_value(code, R0, map, 0);
	code_op(code, BPF_ADD, R0, R1);
}

/* That TASK comes from FORKER, unless it is a thread, or the log knows better. */
static void note_origin(struct emitter *emitter, int map, uint64_t flags, label_t done)
{
	struct code *code = emitter->code;

	read_member(emitter, TASK, TASK_ID, 4);
	code_op(code, BPF_MOV, R9, R0);
	read_member(emitter, TASK, TASK_GROUP_ID, 4);
	code_if(code, BPF_JNE, R0, R9, done);
	name_process(emitter, TASK);
	name_process(emitter, FORKER);
	code_set(code, R1, flags);
	code_op(code, BPF_OR, FORKER, R1);
	find_entry(code, map, TASK);
	code_load(code, 8, R1, R0, offsetof(struct task_entry, process));
	code_if(code, BPF_JEQ, R1, TASK, done);
	code_store_number(code, 8, R0, offsetof(struct task_entry, last_move), 0);
	code_set(code, R1, 0);
	code_atomic(code, BPF_XCHG, R0, offsetof(struct task_entry, process), R1);
	code_atomic(code, BPF_XCHG, R0, offsetof(struct task_entry, forker), FORKER);
	code_atomic(code, BPF_XCHG, R0, offsetof(struct task_entry, process), TASK);
}

static void note_fork(struct emitter *emitter, int map, label_t done)
{
	code_load(emitter->code, 8, TASK, CONTEXT, NEW_TASK_ARGUMENT);
	code_call(emitter->code, BPF_FUNC_get_current_task);
	code_op(emitter->code, BPF_MOV, FORKER, R0);
	note_origin(emitter, map, 0, done);
}

/* By way of a helper, so that the verifier takes the task for a number. */
static void note_parent(struct emitter *emitter, int map, label_t done)
{
	struct code *code = emitter->code;

	code_load(code, 8, TASK, CONTEXT, VISITED_TASK);
	code_if_number(code, BPF_JEQ, TASK, 0, done);
	read_member(emitter, TASK, TASK_REAL_PARENT, 8);
	code_op(code, BPF_MOV, FORKER, R0);
	read_member(emitter, TASK, TASK_GROUP_LEADER, 8);
	code_op(code, BPF_MOV, TASK, R0);
	note_origin(emitter, map, TASK_LOG_WAS_PARENT, done);
}

/* The hierarchies of version 1 are numbered from 1. */
static void note_move(struct emitter *emitter, int map, label_t done)
{
	struct code *code = emitter->code;

	code_load(code, 8, R0, CONTEXT, CGROUP_ARGUMENT);
	read_member(emitter, R0, CGROUP_ROOT, 8);
	read_member(emitter, R0, CGROUP_ROOT_NUMBER, 4);
	code_if_number(code, BPF_JNE, R0, 0, done);
	code_load(code, 8, R0, CONTEXT, CGROUP_ARGUMENT);
	read_member(emitter, R0, CGROUP_NODE, 8);
	read_member(emitter, R0, NODE_ID, 8);
	code_op(code, BPF_MOV, R9, R0);
	code_op_number(code, BPF_LSH, R9, TASK_LOG_PID_BITS);
	code_load(code, 8, R0, CONTEXT, MOVED_TASK_ARGUMENT);
	read_member(emitter, R0, TASK_GROUP_ID, 4);
	code_op(code, BPF_OR, R9, R0);
	find_entry(code, map, R9);
	code_load(code, 8, R1, R0, offsetof(struct task_entry, last_move));
	code_if(code, BPF_JEQ, R1, R9, done);
	code_store(code, 8, R0, offsetof(struct task_entry, last_move), R9);
	code_set(code, R1, 1);
	code_atomic(code, BPF_ADD, R0, offsetof(struct task_entry, moves), R1);
}

void emit_task_logger(struct program *program, const struct emit_env *env, int map,
		      enum task_logger logger)
{
	struct code *code = &program->code;
	struct emitter emitter = { .env = env, .code = code };
	label_t done = code_label(code);

	code_op(code, BPF_MOV, CONTEXT, R1);
	if (logger == LOGS_FORKS)
		note_fork(&emitter, map, done);
	else if (logger == LOGS_MOVES)
		note_move(&emitter, map, done);
	else
		note_parent(&emitter, map, done);
	code_place(code, done);
	code_return(code, 0);
}
