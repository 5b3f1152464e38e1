/* This reads a short text, such as one that the kernel publishes in /proc or /sys, in one call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The first @size - 1 bytes of the file whose path is formatted. If that fails, "" and false. */
bool read_short_file(char *text, size_t size, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
