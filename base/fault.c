#include "base/fault.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void fault_word(struct fault *fault, const char *format, ...)
{
	char message[sizeof(fault->message)]; /* The old message may be an argument. */
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	memcpy(fault->message, message, strlen(message) + 1);
}
