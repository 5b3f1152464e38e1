/*
 * The lexer cuts a filter's text into tokens: parentheses, operators, numbers, strings and the
 * names of fields. Only the compiler uses it. Its functions return 0, -EINVAL or -ENOMEM.
 */
#pragma once

#include <stdbool.h>

#include "proto/fixed-limits.h"
#include "rules/filter/compile.h"
#include "rules/filter/program.h"

enum token_kind {
	TOKEN_END,
	TOKEN_OPEN,
	TOKEN_CLOSE,
	TOKEN_OPERATOR,
	TOKEN_VALUE, /* a string literal's instruction is FILTER_MATCH */
};

struct token {
	enum token_kind kind;
	size_t offset;
	size_t length;
	struct filter_instruction instruction; /* without its text */
	unsigned int precedence; /* of a binary operator: from 1, and higher binds tighter */
	bool is_uint32;          /* an integer literal's C type is unsigned and 32 bits wide */
};

struct source {
	const char *text;
	unsigned int long_bits;
	struct filter_error *error;
};

/* Returns -EINVAL. */
int filter_refuse(const struct source *source, size_t offset, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Replaces @token with the one after it. A zeroed token is before the first. */
int filter_scan_next(const struct source *source, struct token *token);

/* Reads the string literal at @token's offset, as a pattern (rules/pattern.h). */
int filter_scan_string(const struct source *source, struct token *token,
		       char pattern[LIMIT_PATTERN_LENGTH + 1]);
