/* systemd's journal takes a line's priority from a prefix, such as "<4>" for a warning. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The variable alone proves nothing: it is inherited by children that log elsewhere. */
static inline bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	char identity[48];
	struct stat state;

	if (!stream || fstat(STDERR_FILENO, &state) < 0)
		return false;
	snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)state.st_dev,
		 (uintmax_t)state.st_ino);
	return strcmp(stream, identity) == 0;
}
