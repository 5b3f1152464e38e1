#pragma once

#include <stdio.h>

/* Any text as YAML on one line, in the plainest form that reads back and is safe to show. */
void scalar_write(FILE *stream, const char *text);
