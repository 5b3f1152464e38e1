#include "ctl/config/lines.h"

#include <stdbool.h>
#include <string.h>

#include "base/scoped.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/message.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Lines count from 0, and end with LF, CR or both. */
static const char *next_line(const char *text)
{
	text += strcspn(text, "\r\n");
	text += *text == '\r';
	return text + (*text == '\n');
}

void replace_idle_tabs(char *text)
{
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	for (char *line = text; *line; line += next_line(line) - line) {
		size_t indent = strspn(line, " \t");

		if (strchr("#\r\n", line[indent]))
			memset(line, ' ', indent);
	}
}

static size_t line_of_fault(const yaml_parser_t *parser, const char *file)
{
	const char *fault = file + parser->problem_offset;
	size_t line = 0;

	if (parser->error != YAML_READER_ERROR)
		return parser->problem_mark.line;
	for (const char *text = next_line(file); *text && text <= fault; text = next_line(text))
		line++;
	return line;
}

static bool line_has(const char *line, const char *text)
{
	return memmem(line, strcspn(line, "\r\n"), text, strlen(text));
}

/* The likely cause, where libyaml's words would not lead to it. */
static const char *advise(const char *file, const char *line, const char *context)
{
	if (line[strspn(line, " -")] == '\t')
		return "YAML does not allow tabs in indentation, so use spaces";
	if (line_has(line, "```"))
		return "remove the Markdown fence";
	if (strstr(context, "alias"))
		return "quote a glob that starts with *";
	if (line_has(line, "{") || line_has(line, "["))
		return "close the bracket, or quote a value that starts with one";
	if (strstr(file, NO_BREAK_SPACE))
		return "the file has a no-break space (U+00A0), which YAML does not take for a "
		       "space";
	return "check the indentation and the quotes";
}

int refuse_syntax(const yaml_parser_t *parser, const char *name, const char *file)
{
	const char *problem = parser->problem ? parser->problem : "out of memory";
	size_t number = line_of_fault(parser, file);
	const char *line = file;
	AUTO_FREE char *where = text_format("%s:%zu", name, number + 1);

	while (number--)
		line = next_line(line);
	if (parser->error == YAML_READER_ERROR)
		return REFUSE(where, "bad YAML: %s", problem);
	if (!parser->context)
		return REFUSE(where, "bad YAML: %s (%s)", advise(file, line, ""), problem);
	return REFUSE(where, "bad YAML: %s (%s %s from line %zu)",
		      advise(file, line, parser->context), problem, parser->context,
		      parser->context_mark.line + 1);
}
