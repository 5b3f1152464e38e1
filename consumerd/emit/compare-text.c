/*
 * The verifier follows a loop turn by turn, and explores a jump's target last. So each loop here
 * leaves by not jumping: the way out is then soon done with, and few paths are ever pending.
 */
#include "consumerd/emit/compare-text.h"

#include <string.h>
#include <sys/param.h>

#include "consumerd/emit/fetch.h"

struct outcome {
	label_t yes;
	label_t no;
};

static struct outcome outcome_new(struct code *code)
{
	label_t yes = code_label(code);

	return (struct outcome){ yes, code_label(code) };
}

static void outcome_place(struct code *code, struct outcome outcome)
{
	label_t done = code_label(code);

	code_place(code, outcome.yes);
	code_set(code, R0, 1);
	code_goto(code, done);
	code_place(code, outcome.no);
	code_set(code, R0, 0);
	code_place(code, done);
}

static struct buffer fetch(struct emitter *emitter, const struct operand *text, int side,
			   struct outcome outcome)
{
	struct buffer buffer = { .base = FRAME, .offset = AT_TEXTS + side * SHORT_TEXT_SIZE };

	if (operand_text_size(text) > SHORT_TEXT_SIZE) {
		buffer.base = SCRATCH;
		buffer.offset = side ? offsetof(struct scratch, texts[1])
				     : offsetof(struct scratch, texts[0]);
	}
	fetch_text(emitter, text, buffer, outcome.no);
	return buffer;
}

/* How many bytes of a copy are sure to be the string's own, and not put there to end it. */
static int32_t trusted_size(const struct operand *text)
{
	return (int32_t)MIN(operand_text_size(text), TEXT_SIZE - 1);
}

/* What follows a shorter string's terminator cannot matter, since that already differs. */
static void compare_bytes(struct code *code, struct buffer buffer, const uint8_t *bytes,
			  size_t count, struct outcome outcome)
{
	for (size_t done = 0, size = 8; done < count; done += size) {
		uint64_t wanted = 0;

		while (size > count - done)
			size /= 2;
		memcpy(&wanted, bytes + done, size);
		code_load(code, size, R1, buffer.base, buffer.offset + (int)done);
		code_set(code, R2, wanted);
		code_if(code, BPF_JNE, R1, R2, outcome.no);
	}
}

/* Goes on to the next byte, whose position is in R3. */
static void repeat(struct emitter *emitter, int32_t count, label_t again)
{
	code_op_number(emitter->code, BPF_ADD, R3, 1);
	code_if_number(emitter->code, BPF_JLT, R3, count, again);
	code_goto(emitter->code, emitter->drops[DROP_UNREADABLE_FIELD]);
}

static void load_byte(struct emitter *emitter, enum reg to, struct buffer buffer)
{
	emit_buffer_address(emitter, to, buffer);
	code_op(emitter->code, BPF_ADD, to, R3);
	code_load(emitter->code, 1, to, to, 0);
}

static void run_automaton(struct emitter *emitter, const struct glob *glob, struct buffer buffer,
			  int32_t size, struct outcome outcome)
{
	struct code *code = emitter->code;
	int first_row = automata_add(emitter->automata, glob);
	label_t again = code_label(code);
	label_t undecided = code_label(code);

	if (first_row < 0)
		code_fail(code, first_row);
	code_map_value(code, R4, STAND_IN_AUTOMATA, first_row * sizeof(automaton_row_t));
	code_set(code, R0, 0);
	code_set(code, R3, 0);

	code_place(code, again);
	load_byte(emitter, R1, buffer);
	code_op_number(code, BPF_LSH, R0, 8);
	code_op(code, BPF_ADD, R1, R0);
	code_op_number(code, BPF_LSH, R1, 1);
	code_op(code, BPF_ADD, R1, R4);
	code_load(code, sizeof(uint16_t), R0, R1, 0);
	code_if_number(code, BPF_JLE, R0, (int32_t)glob->length, undecided);
	code_if_number(code, BPF_JEQ, R0, AUTOMATON_ACCEPTS, outcome.yes);
	code_goto(code, outcome.no);
	code_place(code, undecided);
	repeat(emitter, size, again);
}

void emit_match(struct emitter *emitter, const struct operand *text, const char *pattern)
{
	struct outcome outcome = outcome_new(emitter->code);
	struct buffer buffer = fetch(emitter, text, 0, outcome);
	struct glob glob;

	glob_parse(&glob, pattern);
	if (glob.length >= (size_t)trusted_size(text))
		code_goto(emitter->code, outcome.no);
	else if (glob_is_anchored(&glob))
		compare_bytes(emitter->code, buffer, glob.bytes,
			      glob.length + !glob.follows_star[glob.length], outcome);
	else
		run_automaton(emitter, &glob, buffer, trusted_size(text), outcome);
	outcome_place(emitter->code, outcome);
}

void emit_same_text(struct emitter *emitter, const struct operand *left,
		    const struct operand *right)
{
	struct code *code = emitter->code;
	struct outcome outcome = outcome_new(code);
	struct buffer left_buffer = fetch(emitter, left, 0, outcome);
	struct buffer right_buffer = fetch(emitter, right, 1, outcome);
	label_t again = code_label(code);
	label_t same = code_label(code);
	label_t undecided = code_label(code);

	code_set(code, R3, 0);
	code_place(code, again);
	load_byte(emitter, R1, left_buffer);
	load_byte(emitter, R2, right_buffer);
	code_if(code, BPF_JEQ, R1, R2, same);
	code_goto(code, outcome.no);
	code_place(code, same);
	code_if_number(code, BPF_JNE, R1, 0, undecided);
	code_goto(code, outcome.yes);
	code_place(code, undecided);
	repeat(emitter, MIN(trusted_size(left), trusted_size(right)), again);
	outcome_place(code, outcome);
}
