#include "consumerd/emit/probe-sites.h"

#include "base/digest.h"
#include "base/scoped.h"
#include "consumerd/emit/emitter.h"
#include "kernel/catalogue/registers.h"

#define MIXER UINT64_C(0x9e3779b97f4a7c15)

void emit_jump_check(struct code *code, const struct jump_condition *condition, label_t not_taken)
{
	if (condition->truth == JUMP_ALWAYS.truth)
		return;
	code_load(code, 8, R1, CONTEXT, condition->base);
	code_set(code, R0, condition->truth);
	for (size_t i = 0; i < ARRAY_LENGTH(condition->masks); i++) {
		label_t clear = code_label(code);

		code_set(code, R2, condition->masks[i]);
		code_op(code, BPF_AND, R2, R1);
		code_if_number(code, BPF_JEQ, R2, 0, clear);
		code_op_number(code, BPF_RSH, R0, 1 << i);
		code_place(code, clear);
	}
	code_op_number(code, BPF_AND, R0, 1);
	code_if_number(code, BPF_JEQ, R0, 0, not_taken);
}

/* Gives in R9 the address at @distance from the site, and in R0 the @size bytes there. */
static void read_near_site(struct code *code, int64_t distance, unsigned int size, label_t fails)
{
	code_load(code, 8, R9, CONTEXT, register_of_instruction(NATIVE_ARCHITECTURE));
	code_set(code, R0, distance);
	code_op(code, BPF_ADD, R9, R0);
	code_address(code, R1, FRAME, AT_READ);
	code_set(code, R2, size);
	code_op(code, BPF_MOV, R3, R9);
	code_call(code, BPF_FUNC_probe_read_user);
	code_if_number(code, BPF_JNE, R0, 0, fails);
	code_load(code, size, R0, FRAME, AT_READ);
}

/* The file's code comes before the slot. A slot that is not in memory is left to the next call. */
void emit_slot_check(struct code *code, const struct handover *handover, label_t leaves_file)
{
	label_t stays = code_label(code);

	read_near_site(code, handover->distance, sizeof(uint64_t), stays);
	code_op(code, BPF_SUB, R9, R0);
	code_set(code, R0, handover->slot);
	code_if(code, BPF_JGT, R9, R0, leaves_file);
	code_place(code, stays);
}

static void mix(struct code *code, enum reg word)
{
	code_op(code, BPF_XOR, R9, word);
	code_op(code, BPF_MUL, R9, R2);
	code_op(code, BPF_MOV, R1, R9);
	code_op_number(code, BPF_RSH, R1, 32);
	code_op(code, BPF_XOR, R9, R1);
}

static void begin_mark(struct code *code, uint64_t seed)
{
	code_call(code, BPF_FUNC_get_current_pid_tgid);
	code_op_number(code, BPF_RSH, R0, 32);
	code_set(code, R2, MIXER);
	code_set(code, R9, seed);
	mix(code, R0);
}

/* Gives the mark in R9, and its set in R8. */
static void end_mark(struct code *code, const struct store *store, label_t none)
{
	code_op_number(code, BPF_OR, R9, 1);
	code_op(code, BPF_MOV, R0, R9);
	code_op_number(code, BPF_RSH, R0, 32);
	code_op_number(code, BPF_AND, R0, JUMP_MARK_SETS - 1);
	emit_array_lookup(code, store->later_maps[MAP_JUMP_MARKS], R0);
	code_if_number(code, BPF_JEQ, R0, 0, none);
	code_op(code, BPF_MOV, R8, R0);
}

/*
 * A jump changes no register, so it and the instruction that it reaches make the same mark, even if
 * a signal's handler comes between, or Go moves the goroutine to another thread.
 */
static void find_loop_mark(struct code *code, const struct store *store, uint64_t hook,
			   label_t none)
{
	begin_mark(code, hook);
	for (unsigned int i = 0; register_by_number(NATIVE_ARCHITECTURE, i) != NO_REGISTER; i++) {
		code_load(code, 8, R0, CONTEXT, register_by_number(NATIVE_ARCHITECTURE, i));
		mix(code, R0);
	}
	end_mark(code, store, none);
}

/* The loader may come between a call's two functions, and keeps only the stack pointer for sure. */
static void find_handover_mark(struct code *code, const struct store *store, uint64_t hook,
			       uint64_t callee, label_t none)
{
	begin_mark(code, digest_number(hook, callee));
	code_load(code, 8, R0, CONTEXT, register_of_stack(NATIVE_ARCHITECTURE));
	mix(code, R0);
	end_mark(code, store, none);
}

/* A thread that is killed leaves its mark behind, so a full set gives one up. */
static void leave_mark(struct code *code, label_t done)
{
	for (int i = 0; i < JUMP_MARKS_PER_SET; i++) {
		code_set(code, R0, 0);
		code_compare_and_swap(code, 8, R8, 8 * i, R9);
		code_if_number(code, BPF_JEQ, R0, 0, done);
		code_if(code, BPF_JEQ, R0, R9, done);
	}
	code_op(code, BPF_MOV, R1, R9);
	code_op_number(code, BPF_AND, R1, 8 * (JUMP_MARKS_PER_SET - 1));
	code_op(code, BPF_ADD, R8, R1);
	code_store(code, 8, R8, 0, R9);
}

static void take_mark(struct code *code, label_t found)
{
	for (int i = 0; i < JUMP_MARKS_PER_SET; i++) {
		label_t next = code_label(code);

		code_load(code, 8, R0, R8, 8 * i);
		code_if(code, BPF_JNE, R0, R9, next);
		code_store_number(code, 8, R8, 8 * i, 0);
		code_goto(code, found);
		code_place(code, next);
	}
}

/*
 * It sets the whole count, so that it can be done twice, and so that the kernel, which
 * finds the right place once the process runs, lowers it to 0.
 */
static void raise_semaphore(struct code *code, const struct store *store,
			    const struct kernel_event *event, label_t done)
{
	label_t fails = code_label(code);

	read_near_site(code, event->uprobe.semaphore.distance, sizeof(uint16_t), fails);
	code_if_number(code, BPF_JGE, R0, event->uprobe.semaphore.count, done);
	code_store_number(code, sizeof(uint16_t), FRAME, AT_READ, event->uprobe.semaphore.count);
	code_op(code, BPF_MOV, R1, R9);
	code_address(code, R2, FRAME, AT_READ);
	code_set(code, R3, sizeof(uint16_t));
	code_call(code, BPF_FUNC_probe_write_user);
	code_if_number(code, BPF_JNE, R0, 0, fails);
	code_goto(code, done);
	code_place(code, fails);
	code_set(code, R9, DROP_KERNEL_MISS);
	emit_increment(code, store);
}

static void hand_over(struct code *code, const struct store *store, struct target target)
{
	const struct handover *handover = &target.event->uprobe.handover;
	label_t done = code_label(code);

	emit_jump_check(code, &target.event->uprobe.condition, done);
	if (handover->slot)
		emit_slot_check(code, handover, done);
	find_handover_mark(code, store, target.hook, handover->target, done);
	leave_mark(code, done);
	code_place(code, done);
}

/* Runs on into @done. */
static void play_role(struct code *code, const struct store *store, struct target target,
		      label_t goes_on, label_t done)
{
	const struct kernel_event *event = target.event;

	switch (event->uprobe.role) {
	case SITE_COUNTS_UNLESS_JUMPED_TO:
		find_loop_mark(code, store, target.hook, goes_on);
		take_mark(code, done);
		code_goto(code, goes_on);
		break;
	case SITE_JUMPS_BACK:
		emit_jump_check(code, &event->uprobe.condition, done);
		find_loop_mark(code, store, target.hook, done);
		leave_mark(code, done);
		break;
	case SITE_RAISES_SEMAPHORE:
		raise_semaphore(code, store, event, done);
		break;
	case SITE_HANDS_OVER:
		if (event->uprobe.handover.slot)
			code_goto(code, goes_on);
		break;
	case SITE_FORGETS_UNLESS_HANDED:
		code_store_number(code, 8, FRAME, AT_IS_HANDED, 1);
		find_handover_mark(code, store, target.hook, event->uprobe.offset, done);
		take_mark(code, event->uprobe.handover.slot ? goes_on : done);
		code_store_number(code, 8, FRAME, AT_IS_HANDED, 0);
		code_goto(code, goes_on);
		break;
	case SITE_COUNTS_IF_HANDED:
		find_handover_mark(code, store, target.hook, event->uprobe.offset, done);
		take_mark(code, goes_on);
		break;
	case SITE_COUNTS:
		break;
	}
}

void emit_site_role(struct code *code, const struct store *store, struct target target)
{
	if (target.event->type != KERNEL_EVENT_UPROBE)
		return;
	if (target.event->uprobe.handover.target)
		hand_over(code, store, target);
	if (target.event->uprobe.role == SITE_COUNTS)
		return;

	label_t goes_on = code_label(code);
	label_t done = code_label(code);

	play_role(code, store, target, goes_on, done);
	code_place(code, done);
	code_return(code, RETURN_VALUE);
	code_place(code, goes_on);
}
