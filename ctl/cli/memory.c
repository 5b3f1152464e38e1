#include "ctl/cli/memory.h"

#include <stdio.h>
#include <stdlib.h>

#include "ctl/cli/message.h"

void *must(void *pointer)
{
	if (!pointer) {
		fputs("tallyctl: out of memory\n", stderr);
		exit(EXIT_FAILED);
	}
	return pointer;
}

void *allocate(size_t count, size_t size)
{
	return must(calloc(count ? count : 1, size));
}

char *text_vformat(const char *format, va_list values)
{
	char *text;

	return must(vasprintf(&text, format, values) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	char *text = text_vformat(format, values);
	va_end(values);
	return text;
}

void text_join(char **list, const char *separator, const char *item)
{
	char *longer = text_format("%s%s%s", *list ? *list : "", *list ? separator : "", item);

	free(*list);
	*list = longer;
}
