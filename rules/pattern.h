/* Patterns in which only `*` is special. `\*` is a star and `\\` a backslash. */
#pragma once

#include <stdbool.h>

bool pattern_matches(const char *pattern, const char *text);
