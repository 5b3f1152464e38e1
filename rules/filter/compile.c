/*
 * One pass, by precedence climbing: each operand's instructions are written as it is read. What can
 * never have the right type is refused here; the types of an event's fields are known only later.
 */
#include "rules/filter/compile.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/scoped.h"
#include "rules/filter/lexer.h"

/* The most that one byte of text becomes: a digit is an opcode and 8 bytes. */
#define EXPANSION 9

/* An operator, which becomes at most one byte for each of its own, lies between any two values. */
_Static_assert(1 + (FILTER_LIMIT_TEXT / 2 + 1) * (EXPANSION + 1) <= FILTER_LIMIT_PROGRAM,
	       "no text within its limit gives a program over its own");

enum operand_type {
	OPERAND_UNKNOWN, /* a field of the event */
	OPERAND_NUMBER,  /* the same, after a sign */
	OPERAND_INTEGER,
	OPERAND_DOUBLE,
	OPERAND_STRING,
	OPERAND_PATTERN, /* a string literal, for which nothing is written until it is compared */
};

struct operand {
	enum operand_type type;
	size_t offset;   /* in the text */
	bool is_literal; /* an integer literal, perhaps under signs, ~ and parentheses */
	bool is_uint32;
	uint64_t value;
};

struct compiler {
	struct source source;
	struct token token; /* the first one not yet used */
	unsigned int nesting;
	unsigned int depth; /* of the program's stack */
	uint8_t *program;
	size_t size;
};

static int parse_expression(struct compiler *compiler, unsigned int lowest, struct operand *result);

static int advance(struct compiler *compiler)
{
	return filter_scan_next(&compiler->source, &compiler->token);
}

static const char *spelling(const struct compiler *compiler, const struct token *token)
{
	return compiler->source.text + token->offset;
}

static void write_bytes(struct compiler *compiler, const void *bytes, size_t count)
{
	memcpy(compiler->program + compiler->size, bytes, count);
	compiler->size += count;
}

static void write_byte(struct compiler *compiler, uint8_t byte)
{
	write_bytes(compiler, &byte, 1);
}

static void write_bits(struct compiler *compiler, uint64_t bits)
{
	bits = htole64(bits);
	write_bytes(compiler, &bits, sizeof(bits));
}

static void write_opcode(struct compiler *compiler, enum filter_opcode opcode)
{
	write_byte(compiler, opcode);
	compiler->depth = compiler->depth + 1 - filter_operand_count(opcode);
}

static enum operand_type write_value(struct compiler *compiler, const struct token *token)
{
	const struct filter_instruction *value = &token->instruction;

	if (value->opcode == FILTER_MATCH)
		return OPERAND_PATTERN;
	write_opcode(compiler, value->opcode);
	if (value->opcode == FILTER_FIELD) {
		write_bytes(compiler, spelling(compiler, token), token->length);
		write_byte(compiler, 0);
		return OPERAND_UNKNOWN;
	}
	if (value->opcode == FILTER_CONTEXT) {
		write_byte(compiler, value->context);
		return context_fields[value->context].type == FIELD_STRING ? OPERAND_STRING
									   : OPERAND_INTEGER;
	}
	write_bits(compiler, value->bits);
	return value->opcode == FILTER_INTEGER ? OPERAND_INTEGER : OPERAND_DOUBLE;
}

static int parse_value(struct compiler *compiler, struct operand *result)
{
	const struct token *token = &compiler->token;

	*result = (struct operand){
		.type = write_value(compiler, token),
		.offset = token->offset,
		.is_literal = token->instruction.opcode == FILTER_INTEGER,
		.is_uint32 = token->is_uint32,
		.value = token->instruction.bits,
	};
	if (compiler->depth > FILTER_LIMIT_STACK)
		return filter_refuse(&compiler->source, token->offset,
				     "more than %d values are waiting for their operators",
				     FILTER_LIMIT_STACK);
	return advance(compiler);
}

static bool is_text(const struct operand *operand)
{
	return operand->type == OPERAND_STRING || operand->type == OPERAND_PATTERN;
}

static bool is_bitwise(enum filter_opcode opcode)
{
	return opcode >= FILTER_COMPLEMENT && opcode <= FILTER_BIT_OR;
}

/* For every operator but == and !=. */
static int check_operand(const struct compiler *compiler, const struct token *symbol,
			 const struct operand *operand)
{
	bool bitwise = is_bitwise(symbol->instruction.opcode);

	if (is_text(operand))
		return filter_refuse(
			&compiler->source, operand->offset,
			"'%.*s' takes %s, and a string can only be compared with == or !=",
			(int)symbol->length, spelling(compiler, symbol),
			bitwise ? "integers" : "numbers");
	if (bitwise && operand->type == OPERAND_DOUBLE)
		return filter_refuse(&compiler->source, operand->offset,
				     "'%.*s' takes integers, not a double", (int)symbol->length,
				     spelling(compiler, symbol));
	return 0;
}

/* A literal keeps its C type under - and ~, so -1U is 4294967295. It was the last thing written. */
static void rewrite_literal(struct compiler *compiler, enum filter_opcode opcode,
			    struct operand *literal)
{
	if (opcode != FILTER_PLUS)
		literal->value = opcode == FILTER_NEGATE ? -literal->value : ~literal->value;
	if (literal->is_uint32)
		literal->value &= UINT32_MAX;
	compiler->size -= sizeof(literal->value);
	write_bits(compiler, literal->value);
}

static int apply_unary(struct compiler *compiler, const struct token *symbol,
		       struct operand *operand)
{
	enum filter_opcode opcode = symbol->instruction.opcode;
	int err = check_operand(compiler, symbol, operand);

	if (err)
		return err;
	operand->offset = symbol->offset;
	if (operand->is_literal && opcode != FILTER_NOT) {
		rewrite_literal(compiler, opcode, operand);
		return 0;
	}
	write_opcode(compiler, opcode);
	operand->is_literal = false;
	if (opcode == FILTER_NOT || opcode == FILTER_COMPLEMENT)
		operand->type = OPERAND_INTEGER;
	else if (operand->type == OPERAND_UNKNOWN)
		operand->type = OPERAND_NUMBER;
	return 0;
}

static int write_match(struct compiler *compiler, enum filter_opcode opcode, size_t offset)
{
	struct token token = { .offset = offset };
	char pattern[LIMIT_PATTERN_LENGTH + 1];
	int err = filter_scan_string(&compiler->source, &token, pattern);

	if (err)
		return err;
	write_opcode(compiler, FILTER_MATCH);
	write_bytes(compiler, pattern, strlen(pattern) + 1);
	if (opcode == FILTER_NOT_EQUAL)
		write_opcode(compiler, FILTER_NOT);
	return 0;
}

static int apply_equality(struct compiler *compiler, const struct token *symbol,
			  const struct operand *left, const struct operand *right)
{
	enum filter_opcode opcode = symbol->instruction.opcode;

	if (left->type != OPERAND_UNKNOWN && right->type != OPERAND_UNKNOWN &&
	    is_text(left) != is_text(right))
		return filter_refuse(&compiler->source, symbol->offset,
				     "a string cannot be compared with a number");
	if (left->type == OPERAND_PATTERN && right->type == OPERAND_PATTERN)
		return filter_refuse(
			&compiler->source, symbol->offset,
			"both sides are string literals (a field's name takes no quotes)");
	if (left->type == OPERAND_PATTERN || right->type == OPERAND_PATTERN)
		return write_match(compiler, opcode,
				   (left->type == OPERAND_PATTERN ? left : right)->offset);
	write_opcode(compiler, opcode);
	return 0;
}

static int apply_binary(struct compiler *compiler, const struct token *symbol,
			const struct operand *left, const struct operand *right)
{
	enum filter_opcode opcode = symbol->instruction.opcode;

	if (opcode == FILTER_EQUAL || opcode == FILTER_NOT_EQUAL)
		return apply_equality(compiler, symbol, left, right);

	int err = check_operand(compiler, symbol, left) ?: check_operand(compiler, symbol, right);

	if (!err)
		write_opcode(compiler, opcode);
	return err;
}

static bool is_word(const struct compiler *compiler, const char *word)
{
	const struct token *token = &compiler->token;

	return token->length == strlen(word) &&
	       strncasecmp(spelling(compiler, token), word, token->length) == 0;
}

/* Says why the token after a whole expression cannot be there. */
static int refuse_leftover(const struct compiler *compiler)
{
	const struct token *token = &compiler->token;
	enum filter_opcode opcode = token->instruction.opcode;
	const char *message = "expected an operator";

	if (token->kind == TOKEN_CLOSE)
		message = "a ')' that closes nothing";
	else if (token->kind == TOKEN_OPEN)
		message = "expected an operator (filters have no functions)";
	else if (opcode == FILTER_PLUS || opcode == FILTER_NEGATE)
		message = "filters have no arithmetic";
	else if (opcode == FILTER_COMPLEMENT)
		message = "expected an operator (to match a pattern, write '==' and a string)";
	else if (is_word(compiler, "and"))
		message = "expected an operator (write '&&' for and)";
	else if (is_word(compiler, "or"))
		message = "expected an operator (write '||' for or)";
	return filter_refuse(&compiler->source, token->offset, "%s", message);
}

static int close_group(struct compiler *compiler, const struct token *open)
{
	if (compiler->token.kind == TOKEN_END)
		return filter_refuse(&compiler->source, open->offset, "a '(' that is never closed");
	return compiler->token.kind == TOKEN_CLOSE ? advance(compiler) : refuse_leftover(compiler);
}

static int parse_operand(struct compiler *compiler, struct operand *result)
{
	struct token first = compiler->token;
	bool is_unary = first.kind == TOKEN_OPERATOR && !first.precedence;

	if (first.kind == TOKEN_VALUE)
		return parse_value(compiler, result);
	if (first.kind != TOKEN_OPEN && !is_unary)
		return filter_refuse(&compiler->source, first.offset,
				     "expected a field, a number or a string%s",
				     first.kind == TOKEN_END ? ", but the filter ends" : "");
	if (compiler->nesting == FILTER_LIMIT_NESTING)
		return filter_refuse(&compiler->source, first.offset, "nested more than %d deep",
				     FILTER_LIMIT_NESTING);

	int err = advance(compiler);

	compiler->nesting++;
	if (is_unary)
		err = err ?: parse_operand(compiler, result) ?: apply_unary(compiler, &first, result);
	else
		err = err ?: parse_expression(compiler, 1, result) ?: close_group(compiler, &first);
	compiler->nesting--;
	return err;
}

/* Reads operands, and the operators between them whose precedence is at least @lowest. */
static int parse_expression(struct compiler *compiler, unsigned int lowest, struct operand *result)
{
	int err = parse_operand(compiler, result);

	while (!err && compiler->token.precedence >= lowest) {
		struct token symbol = compiler->token;
		struct operand right = { 0 };

		err = advance(compiler) ?: parse_expression(compiler, symbol.precedence + 1, &right)
			?: apply_binary(compiler, &symbol, result, &right);
		*result = (struct operand){ .type = OPERAND_INTEGER, .offset = result->offset };
	}
	return err;
}

static int parse_filter(struct compiler *compiler)
{
	struct operand whole = { 0 };
	int err = advance(compiler);

	if (err)
		return err;
	if (compiler->token.kind == TOKEN_END)
		return filter_refuse(&compiler->source, 0, "the filter is empty");
	write_byte(compiler, FILTER_FORMAT_VERSION);
	err = parse_expression(compiler, 1, &whole);
	if (err)
		return err;
	if (compiler->token.kind != TOKEN_END)
		return refuse_leftover(compiler);
	if (is_text(&whole))
		return filter_refuse(&compiler->source, whole.offset,
				     "a string is not a condition (compare it with == or !=)");
	return 0;
}

int filter_compile(const char *text, unsigned int long_bits, uint8_t **program, size_t *size,
		   struct filter_error *error)
{
	struct compiler compiler = { .source = { text, long_bits, error } };
	size_t length = strnlen(text, FILTER_LIMIT_TEXT + 1);

	if (long_bits != 32 && long_bits != 64)
		return filter_refuse(&compiler.source, 0, "a long has 32 or 64 bits, not %u",
				     long_bits);
	if (length > FILTER_LIMIT_TEXT)
		return filter_refuse(&compiler.source, FILTER_LIMIT_TEXT,
				     "the filter is longer than %d bytes", FILTER_LIMIT_TEXT);

	AUTO_FREE uint8_t *bytes = malloc(1 + length * EXPANSION);

	compiler.program = bytes;

	int err = bytes ? parse_filter(&compiler) : -ENOMEM;

	if (err == -ENOMEM)
		*error = (struct filter_error){ .message = "out of memory" };
	if (err)
		return err;
	*program = TAKE(bytes);
	*size = compiler.size;
	return 0;
}
