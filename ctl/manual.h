/* Writes tallyctl(1) for scdoc, from the tables that the parser uses. The build runs this. */
#pragma once

#include "ctl/verbs/verb.h"

/* @verbs ends with NULL. */
void manual_print(const struct syntax *general, const struct verb *const *verbs);
