/*
 * Prints tallyctl's --help and its man page on stdout. Both come from the tables that the parser
 * uses, so neither can miss an option. Each list of @verbs ends with NULL.
 */
#pragma once

#include "ctl/verbs/verb.h"

void help_overview(const struct syntax *general, const struct verb *const *verbs);
void help_verb(const struct verb *verb);

/* The source of tallyctl(1), for scdoc. The build runs this. */
void manual_print(const struct syntax *general, const struct verb *const *verbs);
