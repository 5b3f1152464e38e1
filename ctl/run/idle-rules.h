/* Answers "why is it zero?" at the end of `run`. */
#pragma once

#include "ctl/client/reading.h"

/*
 * Prints the daemon's findings on stderr, each line after @prefix. If it has none and the user
 * channel @expected, which may be NULL, has counted nothing, says why that is.
 */
int warn_of_idle_rules(const struct client *client, const struct channel *expected,
		       const char *prefix);
