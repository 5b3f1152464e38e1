/* Prints help on stdout, from the tables that the parser uses. */
#pragma once

#include "ctl/verbs/verb.h"

struct exit_meaning {
	enum exit_status status;
	const char *suffix; /* for a status that begins a range */
	const char *text;
};

/* Ends with a NULL text. */
extern const struct exit_meaning exit_meanings[];
extern const char exit_of_run[];

/* An option's help, with what its other fields imply. The caller frees it. */
char *help_meaning(const struct option_spec *option);

/* @verbs ends with NULL. */
void help_overview(const struct syntax *general, const struct verb *const *verbs);
void help_verb(const struct verb *verb);
