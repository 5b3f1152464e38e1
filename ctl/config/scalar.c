/* libyaml's emitter leaves invisible characters as they are, and takes no bytes but UTF-8. */
#include "ctl/config/scalar.h"

#include <ctype.h>
#include <string.h>
#include <wchar.h>

#include "ctl/cli/escape.h"
#include "ctl/cli/values.h"
#include "ctl/config/encoding.h"
#include "ctl/config/tree.h"

#define LAST_CHARACTER 0x10ffff

/* Whether it needs no quotes in a block or in brackets, and no YAML reader changes it. */
static bool is_plain(const char *text)
{
	static const char harmless[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				       "0123456789_-./:*$";
	const char *digits = text + (*text == '-');
	int64_t number;

	if (read_integer(text, &number))
		return isdigit((unsigned char)*digits) && (*digits != '0' || !text[1]);
	return (isalpha((unsigned char)*text) || (*text && strchr("_/$", *text))) &&
	       !text[strspn(text, harmless)] && text[strlen(text) - 1] != ':' &&
	       !spells_null(text) && spelled_truth(text) < 0;
}

static void write_escaped(FILE *stream, const wchar_t *text)
{
	putc('"', stream);
	for (; *text; text++) {
		unsigned int code = *text;

		if (code == '"' || code == '\\')
			fprintf(stream, "\\%c", code);
		else if (code == '\n' || code == '\t')
			fputs(code == '\n' ? "\\n" : "\\t", stream);
		else if (code >= ' ' && code <= '~')
			fprintf(stream, "%c", code);
		else
			fprintf(stream, code > 0xffff ? "\\U%08x" : "\\u%04x", code);
	}
	putc('"', stream);
}

/* NULL unless @text is Unicode in UTF-8. */
static wchar_t *decode(const char *text)
{
	size_t size;
	AUTO_FREE wchar_t *wide = encoding_convert("WCHAR_T", "UTF-8", text, strlen(text), &size);

	for (const wchar_t *each = wide; each && *each; each++) {
		if (*each > LAST_CHARACTER)
			return NULL;
	}
	return TAKE(wide);
}

void scalar_write(FILE *stream, const char *text)
{
	AUTO_FREE char *shown = escape_line(text);
	AUTO_FREE wchar_t *wide = decode(text);
	AUTO_FREE char *binary = wide ? NULL : base64_encode(text);

	if (!wide)
		fprintf(stream, "!!binary %s", binary);
	else if (is_plain(text))
		fputs(text, stream);
	else if (strcmp(shown, text) == 0)
		write_single_quoted(stream, text);
	else
		write_escaped(stream, wide);
}
