/*
 * A pattern is matched by a finite automaton, in a single pass over a string. Its table has a row
 * for each state, which gives the next state for each byte. It starts in state 0.
 *
 * A state is how many of the pattern's bytes have matched. Between two stars the earliest match is
 * always good enough, so a mismatch falls back only within its own part of the pattern, as in the
 * search of Knuth, Morris and Pratt.
 */
#include "consumerd/emit/text.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "consumerd/emit/fetch.h"
#include "proto/fixed-limits.h"

/* Above all states. The terminator always leads to one of these, and any other byte may. */
enum {
	AUTOMATON_REJECTS = 0xfffe,
	AUTOMATON_ACCEPTS = 0xffff,
};

/* A pattern of rules/pattern.h, without its escapes. */
struct glob {
	uint8_t bytes[LIMIT_PATTERN_LENGTH + 1];
	bool follows_star[LIMIT_PATTERN_LENGTH + 1];
	size_t length;
};

struct automaton {
	struct glob glob;
	size_t first_row;
};

static void glob_parse(struct glob *glob, const char *pattern)
{
	memset(glob, 0, sizeof(*glob));
	for (; *pattern && glob->length < LIMIT_PATTERN_LENGTH; pattern++) {
		if (*pattern == '*') {
			glob->follows_star[glob->length] = true;
			continue;
		}
		pattern += *pattern == '\\' && (pattern[1] == '*' || pattern[1] == '\\');
		glob->bytes[glob->length++] = *pattern;
	}
}

/* Whether it has no star, unless at its end. */
static bool glob_is_anchored(const struct glob *glob)
{
	return !memchr(glob->follows_star, true, glob->length);
}

static void fill_row(automaton_row_t row, uint16_t next)
{
	for (size_t byte = 0; byte < 256; byte++)
		row[byte] = next;
}

static void build(automaton_row_t *rows, const struct glob *glob)
{
	/* Where the input would have led without its first byte since the star. */
	size_t fallback = AUTOMATON_REJECTS;

	for (size_t state = 0; state <= glob->length; state++) {
		bool is_last = state == glob->length;

		if (glob->follows_star[state]) {
			fill_row(rows[state], is_last ? AUTOMATON_ACCEPTS : state);
			fallback = state;
		} else if (fallback == AUTOMATON_REJECTS) {
			fill_row(rows[state], AUTOMATON_REJECTS);
		} else {
			memcpy(rows[state], rows[fallback], sizeof(*rows));
			fallback = rows[fallback][glob->bytes[state]];
		}
		rows[state][glob->bytes[state]] = state + 1;
		rows[state][0] = is_last ? AUTOMATON_ACCEPTS : AUTOMATON_REJECTS;
	}
}

static bool is_same(const struct glob *a, const struct glob *b)
{
	return a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0 &&
	       memcmp(a->follows_star, b->follows_star, a->length + 1) == 0;
}

/* Gives the first row of the table, which has a state more than @glob has bytes; or -ENOMEM. */
static int automata_add(struct automata *automata, const struct glob *glob)
{
	size_t first_row = automata->rows.count;

	array_for_each (known, automata)
		if (is_same(&known->glob, glob))
			return (int)known->first_row;
	if (!array_reserve(&automata->rows, glob->length + 1) ||
	    !array_append(automata, (struct automaton){ *glob, first_row }))
		return -ENOMEM;
	automata->rows.count += glob->length + 1;
	build(automata->rows.items + first_row, glob);
	return (int)first_row;
}

/*
 * The verifier follows a loop turn by turn, and explores a jump's target last. So each loop here
 * leaves by not jumping: the way out is then soon done with, and few paths are ever pending.
 */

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
