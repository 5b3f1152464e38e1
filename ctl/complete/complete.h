/*
 * Tab completion for bash. The script tallyctl.bash passes on the unfinished command line, and this
 * answers from the tables that the parser uses. Each line of the answer is "files", "commands", or
 * "word " and a completion that is already quoted for the shell.
 */
#pragma once

#include "ctl/verbs/verb.h"

/* @text is the command line up to the cursor, and @replaced is the end of it that bash replaces. */
void complete(const struct syntax *general_syntax, const struct verb *const *verbs,
	      const char *text, const char *replaced);
