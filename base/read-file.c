#include "base/read-file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/scoped.h"

bool read_short_file(char *text, size_t size, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	size_t length = vsnprintf(path, sizeof(path), format, arguments);

	va_end(arguments);

	AUTO_CLOSE int fd = length < sizeof(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);

	text[got > 0 ? got : 0] = '\0';
	return got >= 0;
}
