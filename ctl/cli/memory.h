/*
 * These allocate memory and build strings, and never fail. tallyctl holds nothing that its exit
 * does not release, so running out of memory ends it.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "base/array.h"

/* Gives @pointer back, or exits if it is NULL. */
void *must(void *pointer) __attribute__((returns_nonnull));

/* Exits unless a container had room. */
#define must_have(room) ((room) ? (void)0 : (void)must(NULL))
#define must_append(array, ...) must_have(array_append(array, __VA_ARGS__))

/* Zeroed; @count may be 0. */
void *allocate(size_t count, size_t size) __attribute__((malloc, returns_nonnull));

char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *text_vformat(const char *format, va_list values)
	__attribute__((format(printf, 1, 0), returns_nonnull));

/* Adds @item to the list in *@list, which starts as NULL. */
void text_join(char **list, const char *separator, const char *item);
