/*
 * A filter is an expression, such as `status >= 500`, that says which events count
 * (docs/reference/filters.md). The compiler turns its text into a program (rules/filter/program.h).
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FILTER_LIMIT_TEXT 4096  /* bytes */
#define FILTER_LIMIT_NESTING 32 /* parentheses and unary operators around one value */

struct filter_error {
	size_t offset;     /* in bytes, at most the text's length */
	char message[160]; /* printable ASCII, in lower case and without a full stop */
};

/*
 * @long_bits, 32 or 64, is the width of `long` literals. Returns 0 and a program for the caller to
 * free(), or -EINVAL or -ENOMEM, having written only to @error.
 */
int filter_compile(const char *text, unsigned int long_bits, uint8_t **program, size_t *size,
		   struct filter_error *error);
