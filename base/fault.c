#include "base/fault.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void fault_word(struct fault *fault, const char *format, ...)
{
	static const char cut[] = "...";
	char message[sizeof(fault->message)]; /* The old one may be an argument. */
	va_list arguments;

	va_start(arguments, format);
	int length = vsnprintf(message, sizeof(message), format, arguments);

	va_end(arguments);
	if (length < 0 || (size_t)length >= sizeof(message))
		memcpy(message + sizeof(message) - sizeof(cut), cut, sizeof(cut));
	memcpy(fault->message, message, strlen(message) + 1);
}
