#include "ctl/cli/escape.h"

#include <langinfo.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "base/scoped.h"
#include "ctl/cli/memory.h"

#define ESCAPE_LENGTH 4

bool locale_is_utf8(void)
{
	return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

static bool is_visible(wchar_t character)
{
	/* No-break spaces, the soft hyphen and fillers: libc calls them graphic. */
	static const wchar_t blanks[] = {
		0xa0, 0xad, 0x115f, 0x2007, 0x202f, 0x2800, 0x3164, 0xffa0, 0,
	};

	return iswgraph(character) && wcwidth(character) > 0 && !wcschr(blanks, character);
}

/* The length of the character at @text if it can be shown as it is, or else 0. */
static size_t plain_length(const char *text, size_t *width)
{
	unsigned char first = *text;
	mbstate_t state = { 0 };
	wchar_t character;

	*width = 1;
	if (first < 0x80)
		return first >= ' ' && first != 0x7f && !(first == '\\' && text[1] == 'x');
	if (!locale_is_utf8())
		return 0;

	size_t available = strnlen(text, 4);
	size_t length = mbrtowc(&character, text, available, &state);

	if (length > available || !is_visible(character))
		return 0;
	*width = wcwidth(character);
	return length;
}

static char *escape(const char *text, bool mark_edges)
{
	char *escaped = allocate(strlen(text) + 1, ESCAPE_LENGTH);
	char *end = escaped;

	for (const char *cursor = text; *cursor;) {
		size_t width;
		size_t length = plain_length(cursor, &width);

		if (mark_edges && *cursor == ' ' && (cursor == text || !cursor[1]))
			length = 0;
		if (length) {
			end = mempcpy(end, cursor, length);
			cursor += length;
		} else {
			end += sprintf(end, "\\x%02x", (unsigned char)*cursor++);
		}
	}
	return escaped;
}

char *escape_line(const char *text)
{
	return escape(text, false);
}

char *escape_cell(const char *text)
{
	return escape(text, true);
}

bool is_plain_cell(const char *text)
{
	const char *end = text;

	while (*end >= ' ' && *end < 0x7f && *end != '\\')
		end++;
	return !*end && *text != ' ' && (end == text || end[-1] != ' ');
}

static char *quote_with_escapes(const char *text)
{
	char *quoted = allocate(strlen(text) + 1, ESCAPE_LENGTH);
	char *end = stpcpy(quoted, "$'");

	while (*text) {
		size_t width;
		size_t length = strchr("\\'", *text) ? 0 : plain_length(text, &width);

		if (length)
			end = mempcpy(end, text, length);
		else
			end += sprintf(end, "\\x%02x", (unsigned char)*text);
		text += length ? length : 1;
	}
	*end = '\'';
	return quoted;
}

char *escape_for_shell(const char *text)
{
	static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				       "0123456789_-+=.,:/@%";
	static const char quote[] = "'\\''";

	if (*text && !text[strspn(text, harmless)])
		return text_format("%s", text);

	AUTO_FREE char *escaped = escape_line(text);

	if (strcmp(escaped, text) != 0)
		return quote_with_escapes(text);

	char *quoted = allocate(strlen(text) + 1, sizeof(quote));
	char *end = quoted;

	*end++ = '\'';
	for (; *text; text++) {
		if (*text == '\'')
			end = stpcpy(end, quote);
		else
			*end++ = *text;
	}
	*end = '\'';
	return quoted;
}

size_t escaped_width(const char *text, size_t length)
{
	size_t total = 0;

	for (size_t offset = 0; offset < length && text[offset];) {
		size_t width;
		size_t plain = plain_length(text + offset, &width);

		total += plain ? width : ESCAPE_LENGTH;
		offset += plain ? plain : 1;
	}
	return total;
}

/* The length of the character or the \xHH at @escaped, neither of which may be split. */
static size_t unit_length(const char *escaped, size_t *width)
{
	size_t length = plain_length(escaped, width);

	if (!length)
		*width = length = strnlen(escaped, ESCAPE_LENGTH);
	return length;
}

size_t shown_width(const char *escaped)
{
	size_t total = 0;

	for (size_t width; *escaped; total += width)
		escaped += unit_length(escaped, &width);
	return total;
}

size_t shown_length(const char *escaped, size_t columns)
{
	size_t offset = 0;

	while (escaped[offset]) {
		size_t width;
		size_t length = unit_length(escaped + offset, &width);

		if (width > columns)
			break;
		columns -= width;
		offset += length;
	}
	return offset;
}

void write_single_quoted(FILE *stream, const char *text)
{
	putc('\'', stream);
	for (; *text; text++) {
		if (*text == '\'')
			putc('\'', stream);
		putc(*text, stream);
	}
	putc('\'', stream);
}
