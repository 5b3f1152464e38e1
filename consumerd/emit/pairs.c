#include "consumerd/emit/pairs.h"

#include <string.h>
#include <sys/param.h>

#include "base/digest.h"
#include "consumerd/emit/fetch.h"
#include "consumerd/emit/filter.h"
#include "consumerd/emit/probe-sites.h"
#include "kernel/catalogue/registers.h"

/* No step is under way while a pair is looked for, so this has a step's part of the stack. */
enum {
	AT_TAG = AT_AMOUNT,
	AT_FIRST_PLACE = AT_WORD_COUNT,
	AT_IS_DECLINED = AT_IDENTITY,
	AT_OLDEST_PLACE = AT_IDENTITY + 8,
	AT_OLDEST_TIME = AT_IDENTITY + 16,
};

#define TAG offsetof(struct open_pair, tag)
#define TIME offsetof(struct open_pair, time)
#define UNREADABLE offsetof(struct open_pair, unreadable)

/* With more, a loss marks every metric of the channel, which takes less code. */
#define MOST_BLAMED_METRICS 32

/* The kernel sets no more return probes than this on one thread's stack. */
#define MOST_NESTED_RETURNS 64

/* One half of a pair, while it is being emitted. */
struct half {
	struct emitter *emitter;
	struct code *code;
	const struct pairing *pairing;
	const Tracer__Step *step;
	label_t done;
};

static void count_drop(const struct half *half, enum drop_reason reason)
{
	code_set(half->code, R9, drop_slot(reason));
	emit_increment(half->code, half->emitter->env->store);
}

/* Counts a drop for the reason in R9, by which the pairing's metrics have missed an event. */
static void count_loss(const struct half *half)
{
	const Tracer__Pairing *plan = half->pairing->plan;

	for (size_t i = 0; plan->n_metrics <= MOST_BLAMED_METRICS && i < plan->n_metrics; i++)
		emit_blame(half->emitter, &(Tracer__Step){ .metric = plan->metrics[i] });
	emit_increment(half->code, half->emitter->env->store);
	if (plan->n_metrics > MOST_BLAMED_METRICS)
		count_drop(half, DROP_KERNEL_MISS);
}

/* Mixes R0 into the tag so far. Integers that follow one another spread evenly over the sets. */
static void mix(struct code *code, bool is_first)
{
	if (!is_first) {
		code_load(code, 8, R1, FRAME, AT_TAG);
		code_op(code, BPF_XOR, R0, R1);
		code_op_number(code, BPF_RSH, R1, 32);
		code_op(code, BPF_XOR, R0, R1);
	}
	code_set(code, R1, KEY_FACTOR);
	code_op(code, BPF_MUL, R0, R1);
	code_store(code, 8, FRAME, AT_TAG, R0);
}

static int text_room(const struct operand *operand)
{
	return (int)roundup(operand_text_size(operand), 8);
}

/* Copies a string to a buffer, in which zeros follow it. */
static struct buffer read_text(struct emitter *emitter, const struct operand *operand)
{
	static const char null_text[8] = "(null)";
	struct code *code = emitter->code;
	struct buffer text =
		text_room(operand) <= SHORT_TEXT_SIZE
			? (struct buffer){ FRAME, AT_TEXTS, false }
			: (struct buffer){ SCRATCH, offsetof(struct scratch, texts), false };
	label_t null = code_label(code);
	label_t done = code_label(code);
	uint64_t word;

	for (int at = 0; at < text_room(operand); at += 8)
		code_store_number(code, 8, text.base, text.offset + at, 0);
	fetch_text(emitter, operand, text, null);
	code_goto(code, done);
	code_place(code, null);
	memcpy(&word, null_text, sizeof(word));
	code_set(code, R1, word);
	code_store(code, 8, text.base, text.offset, R1);
	code_place(code, done);
	return text;
}

/* Gives it in R0. Words of zeros add nothing, so it does not depend on the field's size. */
static void hash_text(struct emitter *emitter, const struct operand *operand)
{
	struct code *code = emitter->code;
	struct buffer text = read_text(emitter, operand);

	code_set(code, R0, 0);
	code_set(code, R3, KEY_FACTOR);
	for (int at = text_room(operand) - 8; at >= 0; at -= 8) {
		code_load(code, 8, R1, text.base, text.offset + at);
		code_op(code, BPF_XOR, R0, R1);
		code_op(code, BPF_MUL, R0, R3);
		code_op(code, BPF_MOV, R1, R0);
		code_op_number(code, BPF_RSH, R1, 32);
		code_op(code, BPF_XOR, R0, R1);
	}
}

/*
 * A call goes by the place of its frame, which tells the levels of a recursion apart, and by its
 * function, since one that is jumped to takes over the frame.
 */
static void hash_frame(struct emitter *emitter)
{
	const char *name = emitter->event->name;

	emit_context(emitter, CONTEXT_PID);
	code_set(emitter->code, R1, digest_bytes(DIGEST_START, name, strlen(name)));
	code_op(emitter->code, BPF_XOR, R0, R1);
	mix(emitter->code, true);
	code_load(emitter->code, 8, R0, CONTEXT, register_of_stack(NATIVE_ARCHITECTURE));
	code_op_number(emitter->code, BPF_SUB, R0, emitter->event->call.popped_bytes);
	mix(emitter->code, false);
}

/* Every CPU's idle task has the ID 0. */
static void hash_thread(struct emitter *emitter)
{
	label_t known = code_label(emitter->code);

	emit_context(emitter, CONTEXT_TID);
	code_if_number(emitter->code, BPF_JNE, R0, 0, known);
	emit_context(emitter, CONTEXT_CPU_ID);
	code_op_number(emitter->code, BPF_XOR, R0, -1);
	code_place(emitter->code, known);
	mix(emitter->code, true);
}

static void hash_fields(struct emitter *emitter, const Tracer__Step *step)
{
	for (size_t i = 0; i < step->n_matches; i++) {
		struct operand operand;

		if (!operand_find(emitter->event, step->matches[i], &operand))
			code_goto(emitter->code, emitter->drops[DROP_MISSING_FIELD]);
		else if (operand.type == FIELD_STRING)
			hash_text(emitter, &operand);
		else
			fetch_number(emitter, &operand);
		mix(emitter->code, !i);
	}
}

/* Fills in AT_TAG and AT_FIRST_PLACE. */
static void make_tag(const struct half *half)
{
	struct code *code = half->code;

	if (half->pairing->plan->is_call)
		hash_frame(half->emitter);
	else if (half->step->n_matches)
		hash_fields(half->emitter, half->step);
	else
		hash_thread(half->emitter);
	code_op_number(code, BPF_OR, R0, PAIR_OPEN);
	code_store(code, 8, FRAME, AT_TAG, R0);
	code_op_number(code, BPF_RSH, R0, 64 - (int32_t)half->pairing->set_bits);
	code_op_number(code, BPF_MUL, R0, PAIRS_PER_SET);
	code_store(code, 8, FRAME, AT_FIRST_PLACE, R0);
}

/* Gives in R3 the set's place with the number in R9, and its tag in R0. */
static void load_place(const struct half *half)
{
	struct code *code = half->code;

	code_load(code, 8, R0, FRAME, AT_FIRST_PLACE);
	code_op(code, BPF_ADD, R0, R9);
	emit_array_lookup(code, half->pairing->map, R0);
	code_if_number(code, BPF_JEQ, R0, 0, half->done);
	code_op(code, BPF_MOV, R3, R0);
	code_load(code, 8, R0, R3, TAG);
}

/* These two are a loop over the set, whose body has what load_place() gives. */
static label_t begin_loop(const struct half *half)
{
	label_t again = code_label(half->code);

	code_set(half->code, R9, 0);
	code_place(half->code, again);
	load_place(half);
	return again;
}

static void end_loop(const struct half *half, label_t again)
{
	code_op_number(half->code, BPF_ADD, R9, 1);
	code_if_number(half->code, BPF_JLT, R9, PAIRS_PER_SET, again);
}

/* Makes the place in R3 busy, if its tag is still the one in R0. */
static void claim(struct code *code, label_t lost)
{
	code_op(code, BPF_MOV, R2, R0);
	code_set(code, R1, PAIR_BUSY);
	code_compare_and_swap(code, 8, R3, TAG, R1);
	code_if(code, BPF_JNE, R0, R2, lost);
	code_store(code, 8, FRAME, AT_PAIR, R3);
}

/* Gives the place at AT_PAIR the tag in R1, after all that was done to it. x86 keeps that order. */
static void let_go(struct code *code)
{
	code_load(code, 8, R3, FRAME, AT_PAIR);
#ifdef __x86_64__
	code_store(code, 8, R3, TAG, R1);
#else
	code_atomic(code, BPF_XCHG, R3, TAG, R1);
#endif
}

/* Gives what load_place() does for the pair with the tag at AT_TAG. */
static void search(const struct half *half, label_t none)
{
	struct code *code = half->code;
	label_t found = code_label(code);
	label_t again = begin_loop(half);

	code_load(code, 8, R1, FRAME, AT_TAG);
	code_if(code, BPF_JEQ, R0, R1, found);
	code_if_number(code, BPF_JEQ, R0, PAIR_NEVER_USED, none);
	end_loop(half, again);
	code_goto(code, none);
	code_place(code, found);
}

static void if_declined(struct code *code, label_t label)
{
	code_load(code, 8, R1, FRAME, AT_IS_DECLINED);
	code_if_number(code, BPF_JNE, R1, 0, label);
}

/* For the place that search() has found. A kernel function's missing return was never reported. */
static void replace(const struct half *half, label_t lost, label_t claimed)
{
	const struct kernel_event *event = half->emitter->event;
	struct code *code = half->code;

	if_declined(code, half->done);
	claim(code, lost);
	code_load(code, 8, R1, R3, TIME);
	code_if_number(code, BPF_JEQ, R1, 0, claimed);
	code_set(code, R9, drop_slot(DROP_DISPLACED_BEGINNING));
	if (half->pairing->plan->is_call && event->type == KERNEL_EVENT_KPROBE)
		count_loss(half);
	else if (!half->pairing->plan->allows_unpaired)
		emit_increment(code, half->emitter->env->store);
	code_goto(code, claimed);
}

static void claim_free_place(const struct half *half, label_t claimed)
{
	label_t next = code_label(half->code);
	label_t again = begin_loop(half);

	code_if_number(half->code, BPF_JGT, R0, PAIR_FREE, next);
	claim(half->code, next);
	code_goto(half->code, claimed);
	code_place(half->code, next);
	end_loop(half, again);
}

/* Gives what load_place() does. */
static void find_oldest(const struct half *half)
{
	struct code *code = half->code;
	label_t next = code_label(code);

	code_store_number(code, 8, FRAME, AT_OLDEST_PLACE, 0);
	code_store_number(code, 8, FRAME, AT_OLDEST_TIME, -1);

	label_t again = begin_loop(half);

	code_if_number(code, BPF_JEQ, R0, PAIR_BUSY, next);
	code_load(code, 8, R1, R3, TIME);
	code_load(code, 8, R2, FRAME, AT_OLDEST_TIME);
	code_if(code, BPF_JGE, R1, R2, next);
	code_store(code, 8, FRAME, AT_OLDEST_TIME, R1);
	code_store(code, 8, FRAME, AT_OLDEST_PLACE, R9);
	code_place(code, next);
	end_loop(half, again);
	code_load(code, 8, R9, FRAME, AT_OLDEST_PLACE);
	load_place(half);
}

/* A beginning that was turned down is the first to go, and takes the place of no other. */
static void displace_oldest(const struct half *half, label_t claimed)
{
	struct code *code = half->code;
	label_t takes = code_label(code);

	find_oldest(half);
	code_load(code, 8, R4, R3, TIME);
	code_if_number(code, BPF_JEQ, R4, 0, takes);
	if_declined(code, half->done);
	code_place(code, takes);
	code_if_number(code, BPF_JEQ, R0, PAIR_BUSY,
		       half->emitter->drops[DROP_DISPLACED_BEGINNING]);
	claim(code, half->emitter->drops[DROP_DISPLACED_BEGINNING]);
	code_if_number(code, BPF_JEQ, R2, PAIR_FREE, claimed);
	code_load(code, 8, R9, R3, TIME);
	code_if_number(code, BPF_JEQ, R9, 0, claimed);
	if (half->pairing->plan->allows_unpaired) {
		code_call(code, BPF_FUNC_ktime_get_ns);
		code_op(code, BPF_SUB, R0, R9);
		code_set(code, R1, PAIR_STALE_NANOSECONDS);
		code_if(code, BPF_JSGT, R0, R1, claimed);
	}
	code_set(code, R9, drop_slot(DROP_DISPLACED_BEGINNING));
	count_loss(half);
}

static void keep_text(struct emitter *emitter, const struct operand *operand, int32_t offset)
{
	struct code *code = emitter->code;
	struct buffer text = read_text(emitter, operand);

	code_load(code, 8, R3, FRAME, AT_PAIR);
	for (int at = 0; at < text_room(operand); at += 8) {
		code_load(code, 8, R1, text.base, text.offset + at);
		code_store(code, 8, R3, offset + at, R1);
	}
}

/* One that cannot be read costs only the steps that read it. */
static void keep_field(struct emitter *emitter, const struct kept_field *kept)
{
	struct code *code = emitter->code;
	label_t unreadable = code_label(code);
	label_t done = code_label(code);
	struct operand operand;

	emitter_route_drops(emitter, unreadable);
	if (!operand_find(emitter->event, field_at_beginning(kept->name), &operand) ||
	    !kept->size || (operand.type == FIELD_STRING) != (kept->operand.type == FIELD_STRING) ||
	    (operand.type == FIELD_STRING && operand_text_size(&operand) > kept->size)) {
		code_goto(code, unreadable);
	} else if (operand.type == FIELD_STRING) {
		keep_text(emitter, &operand, (int32_t)kept->offset);
	} else {
		fetch_number(emitter, &operand);
		code_load(code, 8, R3, FRAME, AT_PAIR);
		code_store(code, 8, R3, (int)kept->offset, R0);
	}
	code_goto(code, done);
	code_place(code, unreadable);
	code_load(code, 8, R3, FRAME, AT_PAIR);
	code_load(code, 8, R1, R3, UNREADABLE);
	code_op_number(code, BPF_OR, R1, (int32_t)kept->bit);
	code_store(code, 8, R3, UNREADABLE, R1);
	code_place(code, done);
}

/* Fills the place at AT_PAIR, and opens it. */
static void fill(const struct half *half)
{
	struct code *code = half->code;
	label_t timed = code_label(code);

	code_set(code, R0, 0);
	if_declined(code, timed);
	if (half->pairing->plan->n_kept) {
		code_load(code, 8, R3, FRAME, AT_PAIR);
		code_store_number(code, 8, R3, UNREADABLE, 0);
	}
	for (size_t i = 0; i < half->pairing->plan->n_kept; i++)
		keep_field(half->emitter, &half->pairing->kept[i]);
	code_call(code, BPF_FUNC_ktime_get_ns);
	code_place(code, timed);
	code_load(code, 8, R3, FRAME, AT_PAIR);
	code_store(code, 8, R3, TIME, R0);
	code_load(code, 8, R1, FRAME, AT_TAG);
	let_go(code);
}

/* One that is turned down is noted all the same, so that its end is not taken for unmatched. */
static void test_beginning(const struct half *half)
{
	const Tracer__Pairing *plan = half->pairing->plan;
	const Tracer__Step *step = half->step;
	struct code *code = half->code;
	label_t declined = plan->allows_unpaired ? half->done : code_label(code);
	label_t tested = code_label(code);

	emit_step_scope_check(half->emitter, step,
			      plan->notes_foreign_beginnings ? declined : half->done);
	if (step->begins && step->filter.len)
		emit_filter(half->emitter, step->filter.data, step->filter.len, declined);
	code_set(code, R0, 0);
	if (!plan->allows_unpaired) {
		code_goto(code, tested);
		code_place(code, declined);
		code_set(code, R0, 1);
	}
	code_place(code, tested);
	code_store(code, 8, FRAME, AT_IS_DECLINED, R0);
}

/* The kernel would leave this call's return unprobed, and tell nobody. */
static void check_nesting(struct emitter *emitter)
{
	struct code *code = emitter->code;

	if (!emitter->event->call.has_trampoline || emitter->event->type != KERNEL_EVENT_UPROBE ||
	    offsets_find(emitter->env->offsets, PROBES_DEPTH, &(struct fault){ 0 }) < 0)
		return;
	code_call(code, BPF_FUNC_get_current_task);
	emit_follow_pointer(code, emitter_fact(emitter, TASK_PROBES), 8);
	emit_follow_pointer(code, emitter_fact(emitter, PROBES_DEPTH), 4);
	code_if_number(code, BPF_JGE, R0, MOST_NESTED_RETURNS, emitter->drops[DROP_KERNEL_MISS]);
}

/* Gives each reason a label, which land_drops() places. */
static void prepare_drops(const struct half *half, label_t drops[DROP_REASON_COUNT])
{
	for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++)
		half->emitter->drops[reason] = drops[reason] = code_label(half->code);
	half->emitter->unmapped = drops[DROP_UNREADABLE_FIELD];
}

/* For where nothing runs on into it. */
static void land_drops(const struct half *half, const label_t drops[DROP_REASON_COUNT])
{
	label_t counts = code_label(half->code);

	for (enum drop_reason reason = 0; reason < DROP_REASON_COUNT; reason++) {
		code_place(half->code, drops[reason]);
		code_set(half->code, R9, drop_slot(reason));
		code_goto(half->code, counts);
	}
	code_place(half->code, counts);
	count_loss(half);
	code_goto(half->code, half->done);
}

static void emit_beginning(const struct half *half)
{
	struct code *code = half->code;
	label_t drops[DROP_REASON_COUNT];
	label_t is_new = code_label(code);
	label_t claimed = code_label(code);

	prepare_drops(half, drops);
	test_beginning(half);
	check_nesting(half->emitter);
	make_tag(half);
	search(half, is_new);
	replace(half, is_new, claimed);
	code_place(code, is_new);
	claim_free_place(half, claimed);
	displace_oldest(half, claimed);
	code_place(code, claimed);
	fill(half);
	code_goto(code, half->done);
	land_drops(half, drops);
}

/*
 * It is no drop if its scope, or its filter without the pair, would have turned it down anyway. A
 * function's return is an event in its own right, so that one is a loss.
 */
static void count_unmatched(const struct half *half)
{
	struct emitter *emitter = half->emitter;
	label_t counts = code_label(half->code);

	if (half->pairing->plan->allows_unpaired || emitter->event->call.is_shared)
		return;
	emitter_route_drops(emitter, half->done);
	if (!half->pairing->plan->scopes_ends)
		emit_step_scope_check(emitter, half->step, half->done);
	emitter->unmatched = &counts;
	if (half->step->filter.len)
		emit_filter(emitter, half->step->filter.data, half->step->filter.len, half->done);
	emitter->unmatched = NULL;
	code_place(half->code, counts);
	code_set(half->code, R9, drop_slot(DROP_UNMATCHED_END));
	if (half->pairing->plan->is_call)
		count_loss(half);
	else
		emit_increment(half->code, emitter->env->store);
}

/* Two CPUs may read the clock a few nanoseconds out of step. */
static void measure(struct code *code)
{
	label_t forward = code_label(code);

	code_call(code, BPF_FUNC_ktime_get_ns);
	code_op(code, BPF_SUB, R0, R9);
	code_if_number(code, BPF_JSGE, R0, 0, forward);
	code_set(code, R0, 0);
	code_place(code, forward);
	code_load(code, 8, R3, FRAME, AT_PAIR);
	code_store(code, 8, R3, TIME, R0);
}

/* Claims the pair that the event belongs to, and gives its time in R9. */
static void claim_pair(const struct half *half, label_t none)
{
	make_tag(half);
	search(half, none);
	claim(half->code, none);
	code_load(half->code, 8, R9, R3, TIME);
}

/* Goes on with the pair at AT_PAIR, or else at the half's `done`. */
static void emit_end(const struct half *half)
{
	struct code *code = half->code;
	label_t drops[DROP_REASON_COUNT];
	label_t unmatched = code_label(code);
	label_t taken = code_label(code);

	prepare_drops(half, drops);
	if (half->pairing->plan->scopes_ends)
		emit_step_scope_check(half->emitter, half->step, half->done);
	claim_pair(half, unmatched);
	code_if_number(code, BPF_JNE, R9, 0, taken);
	code_set(code, R1, PAIR_FREE);
	let_go(code);
	code_goto(code, half->done);

	half->emitter->pairing = half->pairing;
	code_place(code, unmatched);
	count_unmatched(half);
	code_goto(code, half->done);
	land_drops(half, drops);
	code_place(code, taken);
	measure(code);
}

/* Frees the call's pair, if it has one, and gives its time in R9. */
static void forget_call(const struct half *half)
{
	claim_pair(half, half->done);
	code_set(half->code, R1, PAIR_FREE);
	let_go(half->code);
}

/* A call that goes on in another file returns where no probe is. */
static void miss_foreign_call(const struct half *half)
{
	const struct kernel_event *event = half->emitter->event;
	label_t leaves_file = code_label(half->code);

	emit_jump_check(half->code, &event->uprobe.condition, half->done);
	emit_slot_check(half->code, &event->uprobe.handover, leaves_file);
	code_goto(half->code, half->done);
	code_place(half->code, leaves_file);
	forget_call(half);
	code_if_number(half->code, BPF_JEQ, R9, 0, half->done);
	code_set(half->code, R9, drop_slot(DROP_KERNEL_MISS));
	count_loss(half);
}

/* For a site of a return probe that is no return; see kernel/catalogue/tail-calls.h. */
static void emit_call_site(const struct half *half)
{
	const struct kernel_event *event = half->emitter->event;
	bool is_uprobe = event->type == KERNEL_EVENT_UPROBE;
	struct half first = *half;

	first.done = code_label(half->code);
	if (is_uprobe && event->uprobe.role == SITE_FORGETS_UNLESS_HANDED) {
		code_load(half->code, 8, R0, FRAME, AT_IS_HANDED);
		code_if_number(half->code, BPF_JNE, R0, 0, first.done);
		forget_call(&first);
	} else if (!is_uprobe || event->uprobe.role != SITE_HANDS_OVER) {
		emit_beginning(&first);
	}
	code_place(half->code, first.done);
	if (is_uprobe && event->uprobe.handover.slot)
		miss_foreign_call(half);
}

/* Without the call's own pair, nothing tells whose return it is. */
static void refuse_borrowed_return(struct emitter *emitter)
{
	code_fail(
		emitter->code,
		fault_set(emitter->env->fault, -EOPNOTSUPP,
			  "'%.200s' ends by jumping to another function, whose other calls --since "
			  "cannot tell from its own (probe that function, or its caller)",
			  emitter->event->name));
}

static void finish_run(struct emitter *emitter, struct pair_run *run)
{
	if (emitter->pairing) {
		code_set(emitter->code, R1, PAIR_FREE);
		let_go(emitter->code);
	}
	code_place(emitter->code, run->past);
	emitter->pairing = NULL;
	emitter->deferring = run->deferring;
	emitter->needs_strings = run->needed_strings;
	run->id = 0;
}

/* No step of a pair is deferred, since the pair is not the task's to keep until the call's exit. */
void pair_run_advance(struct emitter *emitter, struct pair_run *run, const Tracer__Step *step)
{
	if (run->id && step && step->pairing == run->id && !step->begins)
		return;
	if (run->id)
		finish_run(emitter, run);
	if (!step || !step->pairing || env_leaves_out(emitter->env, step))
		return;

	struct half half = { emitter, emitter->code, pairing_find(emitter->env, step->pairing),
			     step, code_label(emitter->code) };
	bool is_entry = event_is_entry(emitter->event);

	*run = (struct pair_run){ step->pairing, half.done, emitter->deferring,
				  emitter->needs_strings };
	emitter->deferring = DEFERRING_NOTHING;
	if (is_entry && half.pairing->plan->is_call)
		emit_call_site(&half);
	else if (emitter->event->call.is_borrowed && !half.pairing->plan->is_call)
		refuse_borrowed_return(emitter);
	else if (!is_entry && step->begins)
		emit_beginning(&half);
	else if (!is_entry)
		emit_end(&half);
	if (step->begins)
		finish_run(emitter, run);
}
