#include "base/log.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/stderr-journal.h"

/* So that a line is written whole, though both daemons may share the file. */
#define LINE_SIZE PIPE_BUF
#define CUT_MARK "..."

/* A user's text could otherwise begin a line of its own, with a priority of its choice. */
static size_t finish_line(char line[LINE_SIZE], size_t length)
{
	if (length >= LINE_SIZE) {
		length = LINE_SIZE - 1;
		memcpy(line + LINE_SIZE - sizeof(CUT_MARK), CUT_MARK, sizeof(CUT_MARK));
	}
	for (size_t i = 0; i < length; i++)
		if ((unsigned char)line[i] < ' ' || line[i] == 0x7f)
			line[i] = '?';
	line[length] = '\n';
	return length + 1;
}

void log_line(int priority, const char *format, ...)
{
	int saved_errno = errno;
	bool journal = stderr_is_journal();
	char line[LINE_SIZE];
	size_t length =
		journal ? snprintf(line, sizeof(line), "<%d>", priority)
			: snprintf(line, sizeof(line), "%.255s: ", program_invocation_short_name);
	va_list arguments;

	errno = saved_errno;
	va_start(arguments, format);
	int added = vsnprintf(line + length, sizeof(line) - length, format, arguments);

	va_end(arguments);
	length = finish_line(line, length + (added > 0 ? added : 0));
	/* A journal that has stalled loses the line, rather than stalling the daemon. */
	if (journal)
		send(STDERR_FILENO, line, length, MSG_DONTWAIT | MSG_NOSIGNAL);
	else
		(void)!write(STDERR_FILENO, line, length);
	errno = saved_errno;
}
