#include "ctl/cli/terminal.h"

#include <string.h>
#include <sys/ioctl.h>

#include "base/scoped.h"
#include "ctl/cli/escape.h"
#include "ctl/cli/memory.h"
#include "ctl/cli/values.h"

bool colour_is_wanted(void)
{
	const char *refusal = getenv("NO_COLOR");
	const char *type = getenv("TERM");

	return !(refusal && *refusal) && type && *type && strcmp(type, "dumb") != 0;
}

struct terminal terminal_of(FILE *stream)
{
	const char *wish = getenv("COLUMNS");
	struct winsize size;
	int64_t columns;

	if (ioctl(fileno(stream), TIOCGWINSZ, &size) < 0)
		return (struct terminal){ 0 };
	if (!wish || !read_integer(wish, &columns) || columns < 1 || columns > UINT16_MAX)
		columns = size.ws_col;
	return (struct terminal){ .columns = columns, .colour = colour_is_wanted() };
}

void print_styled(FILE *stream, const char *style, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	AUTO_FREE char *text = text_vformat(format, values);
	va_end(values);

	AUTO_FREE char *escaped = escape_line(text);

	if (terminal_of(stream).colour)
		fprintf(stream, "%s%s" STYLE_PLAIN "\n", style, escaped);
	else
		fprintf(stream, "%s\n", escaped);
}
