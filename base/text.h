/* These test how a string begins and ends, which libc has no function for. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text);

	return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

/* Moves *@text past @prefix, if it starts with that. */
static inline bool skip_prefix(const char **text, const char *prefix)
{
	bool found = starts_with(*text, prefix);

	*text += found ? strlen(prefix) : 0;
	return found;
}
