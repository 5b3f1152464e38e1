/* String literals, which become patterns (rules/pattern.h). */
#include <string.h>

#include "rules/filter/token.h"

/* Returns -1 if there is no digit. */
static int scan_digits(const char **cursor, unsigned int base, int most)
{
	const char *start = *cursor;
	unsigned int value = 0;

	for (; *cursor - start < most && filter_digit_value(**cursor) < base; (*cursor)++)
		value = value * base + filter_digit_value(**cursor);
	return *cursor == start ? -1 : (int)value;
}

/* @cursor is after a backslash and not at the end. Returns -1 if this is no escape. */
static int scan_escape(const char **cursor)
{
	static const char letters[] = "abfnrtv\"'?\\*";
	static const char meanings[] = "\a\b\f\n\r\t\v\"'?\\*";
	const char *letter = strchr(letters, **cursor);

	if (letter) {
		(*cursor)++;
		return meanings[letter - letters];
	}
	if (**cursor != 'x')
		return scan_digits(cursor, 8, 3);
	(*cursor)++;
	return scan_digits(cursor, 16, 2);
}

static const char *describe_bad_escape(int value)
{
	if (value < 0)
		return "an unknown escape (write \\\\ for a backslash; only * is special in a "
		       "string)";
	if (value == 0)
		return "a string cannot hold a zero byte";
	return value > UINT8_MAX ? "an escape too large for a byte" : NULL;
}

int filter_scan_string(const struct source *source, struct token *token,
		       char pattern[LIMIT_PATTERN_LENGTH + 1])
{
	const char *start = source->text + token->offset;
	const char *cursor = start + 1;
	size_t length = 0;

	while (*cursor != '"') {
		size_t offset = cursor - source->text;
		bool is_escape = *cursor == '\\';

		if (!cursor[is_escape])
			return filter_refuse(source, token->offset,
					     "a string that is never closed");
		cursor++;

		int byte = is_escape ? scan_escape(&cursor) : (unsigned char)cursor[-1];
		const char *fault = describe_bad_escape(byte);
		/* A star that an escape spells, in whatever way, is no wildcard. */
		bool is_quoted = is_escape && (byte == '*' || byte == '\\');

		if (fault)
			return filter_refuse(source, offset, "%s", fault);
		if (length + is_quoted >= LIMIT_PATTERN_LENGTH)
			return filter_refuse(source, token->offset, "a string longer than %d bytes",
					     LIMIT_PATTERN_LENGTH);
		if (is_quoted)
			pattern[length++] = '\\';
		pattern[length++] = (char)byte;
	}
	pattern[length] = '\0';
	token->kind = TOKEN_VALUE;
	token->length = cursor + 1 - start;
	token->instruction.opcode = FILTER_MATCH;
	return 0;
}
