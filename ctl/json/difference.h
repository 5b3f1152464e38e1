#pragma once

#include "ctl/show/difference.h"

/* diff's document, on stdout. @paths are the files of @a and @b. */
void print_difference(char *const paths[2], const struct reading *a, const struct reading *b);
