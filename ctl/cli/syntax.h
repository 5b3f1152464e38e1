/* Describes a command line. The parser, the help, the man page and completion work from these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct syntax;

/* One of a fixed set of values. A list ends with a NULL text; aliases follow the usual spelling. */
struct word {
	const char *text;
	int value;
	const struct syntax *section; /* the options that belong to this word, and follow it */
};

/* A list ends with a NULL name. */
struct option_spec {
	const char *name;
	char letter;
	const char *placeholder; /* NULL if the option takes no value */
	const char *help;
	const struct word *words; /* if only these are allowed */
	bool repeatable;
	bool required;
	const char *alias;
};

struct syntax {
	const char *summary;
	const struct option_spec *options; /* may be NULL */
	const char *operands;              /* as the help shows them */
	size_t min_operands;
	size_t max_operands;
	const char *operand_option; /* the operand is a short way to give this option */
	bool options_first;         /* the first operand ends the options */
	bool operand_is_new;        /* it names what does not exist yet, so it is not completed */
};
