/* A parsed command line: the general options, inside them a verb's, and inside those sections. */
#pragma once

#include "ctl/cli/syntax.h"
#include "proto/scoped.h"

/* One use of an option. */
struct argument {
	const struct option_spec *option;
	const char *text;
	int choice;                /* the value of its word */
	struct arguments *section; /* what followed a word that has a section */
	struct argument *next;
};

struct arguments {
	const char *title; /* what messages call this part of the command line */
	const struct syntax *syntax;
	struct arguments *outer; /* takes the options that this syntax lacks */
	struct argument *first;
	char **operands; /* ends with NULL */
	size_t operand_count;
};

struct arguments *arguments_new(const char *title, const struct syntax *syntax,
				struct arguments *outer);
void arguments_free(struct arguments *arguments);
DEFINE_AUTO(arguments, arguments_free)

/* @words ends with NULL, and must outlive @arguments. */
int arguments_parse(struct arguments *arguments, char **words);

/* Whether all that is required is there. This is a step of its own so that --help needs none. */
int arguments_check(const struct arguments *arguments);

/* These take an option's long name, and give NULL or @fallback if it was not used. */
const struct argument *arguments_find(const struct arguments *arguments, const char *name);
const char *arguments_text(const struct arguments *arguments, const char *name);
int arguments_choice(const struct arguments *arguments, const char *name, int fallback);

/* The next use of the same option. */
const struct argument *argument_next(const struct argument *argument);

#define FOR_EACH_ARGUMENT(each, arguments, name)                                      \
	for (const struct argument *(each) = arguments_find(arguments, name); (each); \
	     (each) = argument_next(each))

/* Fails if both options were used. */
int arguments_exclude(const struct arguments *arguments, const char *name, const char *other);
