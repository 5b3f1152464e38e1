#include "rules/filter/token.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

int filter_refuse(const struct source *source, size_t offset, const char *format, ...)
{
	va_list arguments;

	source->error->offset = offset;
	va_start(arguments, format);
	(void)vsnprintf(source->error->message, sizeof(source->error->message), format, arguments);
	va_end(arguments);
	return -EINVAL;
}

unsigned int filter_digit_value(char byte)
{
	if (byte >= '0' && byte <= '9')
		return byte - '0';
	if (byte >= 'a' && byte <= 'f')
		return byte - 'a' + 10;
	if (byte >= 'A' && byte <= 'F')
		return byte - 'A' + 10;
	return 16;
}
