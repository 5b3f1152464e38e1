#include "consumerd/emit/functions.h"

#include <errno.h>

static const struct {
	function_emitter *emit;
	uint32_t argument_count;
	uint32_t buffer_size;
} functions[FUNCTION_COUNT] = {
	[FUNCTION_NARROW_SERIES] = { emit_narrow_series, 2, NARROW_IDENTITY_SIZE },
	[FUNCTION_WIDE_SERIES] = { emit_wide_series, 2, WIDE_IDENTITY_SIZE },
	[FUNCTION_RECORD] = { emit_record, 3, 0 },
	[FUNCTION_FOLLOW] = { emit_follow, 3, 0 },
	[FUNCTION_ALLOCATE] = { emit_allocate, 3, 0 },
	[FUNCTION_CLASSIFY] = { emit_classify, 2, 0 },
	[FUNCTION_ADD_EVENT] = { emit_add_event, 1, 0 },
	[FUNCTION_ADD_AMOUNT] = { emit_add_amount, 3, 0 },
	[FUNCTION_ADD_SAMPLE] = { emit_add_sample, 3, 0 },
	[FUNCTION_ADD_FINE_SAMPLE] = { emit_add_fine_sample, 4, 0 },
	[FUNCTION_ADD_EXTREME] = { emit_add_extreme, 3, 0 },
	[FUNCTION_ADD_LAST] = { emit_add_last, 2, 0 },
};

static void append_function(struct program *program, const struct emit_env *env,
			    enum function function)
{
	struct code *code = &program->code;
	struct function_body body = { code, env, &env->store->pool, code_label(code) };
	struct linked_function linked = { (uint32_t)code->count, functions[function].argument_count,
					  functions[function].buffer_size };

	if ((!program->functions.count &&
	     !array_append(&program->functions, (struct linked_function){ 0 })) ||
	    !array_append(&program->functions, linked))
		code_fail(code, -ENOMEM);
	code->is_unreachable = false;
	functions[function].emit(&body);
	code_place(code, body.none);
	code_return(code, 0);
}

void emit_functions(struct program *program, const struct emit_env *env)
{
	uint32_t starts[FUNCTION_COUNT];

	for (enum function function = 0; function < FUNCTION_COUNT; function++) {
		starts[function] = (uint32_t)program->code.count;
		if (code_calls(&program->code, function))
			append_function(program, env, function);
	}
	code_link(&program->code, starts);
}

void emit_block(const struct function_body *body, enum reg position)
{
	emit_array_lookup(body->code, body->pool->map, position);
	code_if_number(body->code, BPF_JEQ, R0, 0, body->none);
}

void emit_item(const struct function_body *body, unsigned int size, enum reg index)
{
	struct code *code = body->code;

	code_op(code, BPF_MOV, R1, index);
	code_op_number(code, BPF_RSH, R1, __builtin_ctz(BLOCK_SIZE / size));
	emit_block(body, R1);
	code_op(code, BPF_MOV, R1, index);
	code_op_number(code, BPF_AND, R1, (int32_t)(BLOCK_SIZE / size - 1));
	code_op_number(code, BPF_LSH, R1, __builtin_ctz(size));
	code_op(code, BPF_ADD, R0, R1);
}

void emit_area_of(const struct function_body *body, enum reg to, enum reg position)
{
	struct code *code = body->code;

	code_set(code, to, pool_area(body->pool, 1) - 1);
	code_op(code, BPF_SUB, to, position);
	code_op_number(code, BPF_RSH, to, 63);
	code_op_number(code, BPF_MUL, to, (int32_t)body->pool->area_size);
	code_op_number(code, BPF_ADD, to, FIRST_AREA);
}
