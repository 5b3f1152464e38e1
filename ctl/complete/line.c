#include "ctl/complete/line.h"

#include <ctype.h>
#include <string.h>

#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"

static const char live_in_double_quotes[] = "$`\"\\";

static bool is_escape(const struct line *line, const char *text)
{
	if (*text != '\\' || line->open_quote == '\'')
		return false;
	return !line->open_quote || !text[1] || strchr(live_in_double_quotes, text[1]);
}

/* Copies one word from *@text to @out, and gives where the copy ends. */
static char *read_word(struct line *line, const char **text, char *out)
{
	const char *next = *text;

	line->is_expanding = false;
	for (; *next && (line->open_quote || !isspace((unsigned char)*next)); next++) {
		if (is_escape(line, next)) {
			line->open_escape = !next[1];
			if (next[1] && *++next != '\n')
				*out++ = *next;
		} else if (*next == line->open_quote) {
			line->open_quote = 0;
		} else if (!line->open_quote && strchr("'\"", *next)) {
			line->open_quote = *next;
		} else {
			line->is_expanding |= line->open_quote != '\'' && strchr("$`", *next);
			*out++ = *next;
		}
	}
	*text = next;
	return out;
}

static const char *skip_blanks(const char *text)
{
	while (isspace((unsigned char)*text) || strncmp(text, "\\\n", 2) == 0)
		text++;
	return text;
}

struct line *line_split(const char *text)
{
	struct line *line = allocate(1, sizeof(*line));

	line->storage = allocate(strlen(text) + 1, 1);
	line->words = allocate(strlen(text) + 1, sizeof(char *));
	line->partial = line->storage;
	for (;;) {
		text = skip_blanks(text);

		char *end = read_word(line, &text, line->partial);

		if (!*text)
			return line;
		line->words[line->word_count++] = line->partial;
		line->partial = end + 1;
	}
}

void line_free(struct line *line)
{
	free(line->words);
	free(line->storage);
	free(line);
}

static bool needs_backslash(const struct line *line, unsigned char byte)
{
	if (line->open_quote)
		return line->open_quote == '"' && strchr(live_in_double_quotes, byte);
	return byte < 0x80 && !isalnum(byte) && !strchr("-_./,+%=", byte);
}

char *line_continuation(const struct line *line, const char *rest)
{
	AUTO_FREE char *shown = escape_line(rest);

	if (strcmp(shown, rest) != 0)
		return NULL;
	/* No backslash hides a ' in single quotes, nor a ! in double ones. */
	if (line->open_quote && strchr(rest, line->open_quote == '"' ? '!' : '\''))
		return NULL;

	char *typed = allocate(strlen(rest) + 1, 2);

	for (char *out = typed; *rest; rest++) {
		if (needs_backslash(line, (unsigned char)*rest))
			*out++ = '\\';
		*out++ = *rest;
	}
	return typed;
}
