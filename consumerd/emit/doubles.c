#include "consumerd/emit/doubles.h"

#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#define INFINITY_BITS (UINT64_C(0x7ff) << FRACTION_BITS)

/* Those that a 64-bit integer has beyond a double's. */
#define LOST_BITS (63 - FRACTION_BITS)

/* @mask is all ones to negate @number, or 0 to leave it. */
static void negate_if(struct code *code, enum reg number, enum reg mask)
{
	code_op(code, BPF_XOR, number, mask);
	code_op(code, BPF_SUB, number, mask);
}

static void spread_sign(struct code *code, enum reg mask, enum reg number)
{
	code_op(code, BPF_MOV, mask, number);
	code_op_number(code, BPF_ARSH, mask, 63);
}

/* Shifts until the top bit is set, and lowers the exponent in R4 to match. It has no branch. */
static void normalize(struct code *code, enum reg number)
{
	for (int32_t shift = 32; shift; shift /= 2) {
		code_op(code, BPF_MOV, R3, number);
		code_op_number(code, BPF_RSH, R3, 64 - shift);
		code_op_number(code, BPF_SUB, R3, 1);
		code_op_number(code, BPF_RSH, R3, 63);
		code_op_number(code, BPF_MUL, R3, shift);
		code_op(code, BPF_LSH, number, R3);
		code_op(code, BPF_SUB, R4, R3);
	}
}

void emit_integer_to_double(struct code *code, enum reg number)
{
	label_t done = code_label(code);

	code_if_number(code, BPF_JEQ, number, 0, done);
	spread_sign(code, R5, number);
	negate_if(code, number, R5);

	/* One less, because the leading bit of the fraction is added into it. */
	code_set(code, R4, EXPONENT_BIAS + 63 - 1);
	normalize(code, number);
	code_op_number(code, BPF_LSH, R4, FRACTION_BITS);
	code_op_number(code, BPF_LSH, R5, 63);
	code_op(code, BPF_OR, R4, R5);

	code_op(code, BPF_MOV, R3, number);
	code_op_number(code, BPF_AND, R3, (1 << LOST_BITS) - 1);
	code_op_number(code, BPF_RSH, number, LOST_BITS);
	code_op(code, BPF_MOV, R5, number);
	code_op_number(code, BPF_AND, R5, 1);
	code_op(code, BPF_ADD, R3, R5);
	code_op_number(code, BPF_ADD, R3, (1 << (LOST_BITS - 1)) - 1);
	code_op_number(code, BPF_RSH, R3, LOST_BITS);
	code_op(code, BPF_ADD, number, R3);
	code_op(code, BPF_ADD, number, R4);
	code_place(code, done);
}

void emit_double_to_rank(struct code *code, enum reg number, label_t nan)
{
	spread_sign(code, R3, number);
	code_op_number(code, BPF_LSH, number, 1);
	code_op_number(code, BPF_RSH, number, 1);
	code_set(code, R4, INFINITY_BITS);
	code_if(code, BPF_JGT, number, R4, nan);
	negate_if(code, number, R3);
}
