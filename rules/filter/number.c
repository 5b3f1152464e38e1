/* C's integer and floating literals. Nothing here depends on the caller's locale. */
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "rules/filter/token.h"

struct suffix {
	bool is_unsigned;
	unsigned int longs;
};

/* As in C, a number runs on through letters and dots, so that `1x` is one bad token. */
static size_t number_length(const char *text)
{
	size_t length = 0;

	for (;; length++) {
		length += strspn(text + length, FILTER_NAME_BYTES ".");
		if ((text[length] != '+' && text[length] != '-') ||
		    !strchr("eEpP", text[length - 1]))
			return length;
	}
}

static unsigned int base_of(const char *text)
{
	if (text[0] != '0')
		return 10;
	if (text[1] == 'x' || text[1] == 'X')
		return 16;
	return text[1] == 'b' || text[1] == 'B' ? 2 : 8;
}

static bool is_floating(const char *text)
{
	bool is_hex = base_of(text) == 16;
	const char *end = is_hex ? text + 2 : text;

	while (filter_digit_value(*end) < (is_hex ? 16 : 10))
		end++;
	return *end && strchr(is_hex ? ".pP" : ".eE", *end);
}

static int scan_double(const struct source *source, struct token *token)
{
	const char *text = source->text + token->offset;
	locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
	char *end;

	if (!locale)
		return -ENOMEM;

	double value = strtod_l(text, &end, locale);

	freelocale(locale);
	if (end != text + token->length)
		return filter_refuse(source, end - source->text,
				     "a malformed floating-point number");
	if (isinf(value))
		return filter_refuse(source, token->offset, "a number too large for a double");
	token->instruction.opcode = FILTER_DOUBLE;
	memcpy(&token->instruction.bits, &value, sizeof(value));
	return 0;
}

static bool skip_unsigned(const char **cursor)
{
	bool found = **cursor == 'u' || **cursor == 'U';

	*cursor += found;
	return found;
}

static bool scan_suffix(const char *cursor, const char *end, struct suffix *suffix)
{
	*suffix = (struct suffix){ .is_unsigned = skip_unsigned(&cursor) };
	if (*cursor == 'l' || *cursor == 'L')
		suffix->longs = cursor[1] == cursor[0] ? 2 : 1;
	cursor += suffix->longs;
	if (!suffix->is_unsigned)
		suffix->is_unsigned = skip_unsigned(&cursor);
	return cursor == end;
}

/*
 * C gives a literal the first type that holds it, and a decimal one is unsigned only if it says so.
 * Of all those types, only a 32-bit unsigned one behaves unlike a 64-bit signed one under - and ~.
 */
static int choose_type(const struct source *source, struct token *token, bool is_decimal,
		       struct suffix suffix)
{
	uint64_t value = token->instruction.bits;
	bool can_be_narrow = suffix.longs == 0 || (suffix.longs == 1 && source->long_bits == 32);

	if (is_decimal && !suffix.is_unsigned && value > INT64_MAX)
		return filter_refuse(source, token->offset,
				     "an integer too large for a signed type (add a U to take its "
				     "64 bits as they are)");
	token->is_uint32 = can_be_narrow && value <= UINT32_MAX &&
			   (suffix.is_unsigned || (!is_decimal && value > INT32_MAX));
	return 0;
}

static int scan_integer(const struct source *source, struct token *token)
{
	const char *text = source->text + token->offset;
	unsigned int base = base_of(text);
	const char *digits = base == 16 || base == 2 ? text + 2 : text;
	const char *cursor = digits;
	uint64_t value = 0;
	struct suffix suffix;

	for (; filter_digit_value(*cursor) < base; cursor++) {
		if (__builtin_mul_overflow(value, base, &value) ||
		    __builtin_add_overflow(value, filter_digit_value(*cursor), &value))
			return filter_refuse(source, token->offset,
					     "an integer too large for 64 bits");
	}

	size_t offset = cursor - source->text;

	if (filter_digit_value(*cursor) < 10)
		return filter_refuse(source, offset, "the digit %c in %s", *cursor,
				     base == 8 ? "an octal number (a leading 0 means octal)"
					       : "a binary number");
	if (cursor == digits)
		return filter_refuse(source, offset, "expected digits after '%.2s'", text);
	if (!scan_suffix(cursor, text + token->length, &suffix))
		return filter_refuse(
			source, offset,
			"an unknown suffix (an integer can end in U, L, UL, LL or ULL)");
	token->instruction = (struct filter_instruction){ .opcode = FILTER_INTEGER, .bits = value };
	return choose_type(source, token, base == 10, suffix);
}

int filter_scan_number(const struct source *source, struct token *token)
{
	const char *text = source->text + token->offset;

	token->kind = TOKEN_VALUE;
	token->length = number_length(text);
	return is_floating(text) ? scan_double(source, token) : scan_integer(source, token);
}
