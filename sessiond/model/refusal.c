#include "sessiond/model/refusal.h"

#include <stdarg.h>
#include <stdio.h>

void refusal_set(struct refusal *refusal, enum refusal_reason reason, const char *format, ...)
{
	va_list arguments;

	refusal->reason = reason;
	va_start(arguments, format);
	vsnprintf(refusal->message, sizeof(refusal->message), format, arguments);
	va_end(arguments);
}
