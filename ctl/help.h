/* Prints help on stdout, from the tables that the parser uses. */
#pragma once

#include "ctl/verbs/verb.h"

/* @verbs ends with NULL. */
void help_overview(const struct syntax *general, const struct verb *const *verbs);
void help_verb(const struct verb *verb);
