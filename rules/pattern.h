/*
 * A pattern, or glob, selects events, processes and strings by name. Only `*` is special in one: it
 * matches any text. `\*` is a star and `\\` a backslash.
 */
#pragma once

#include <stdbool.h>

bool pattern_matches(const char *pattern, const char *text);
