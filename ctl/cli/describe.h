/* Puts an object back into the options that would make it. */
#pragma once

#include <stdint.h>

#include "ctl/cli/arguments.h"

/* Adds nothing for a NULL @text. @usual is the option's default, or NULL. */
void describe_text(struct arguments *arguments, const char *name, const char *text,
		   const char *usual);

void describe_integer(struct arguments *arguments, const char *name, int64_t value);

#define NO_DEFAULT (-1)

/*
 * For an option that takes one of its words, and gives the section of that word if it has one. A
 * value that only a newer daemon has is an "unknown" that nothing reads back.
 */
struct arguments *describe_choice(struct arguments *arguments, const char *name, int value,
				  int usual);
