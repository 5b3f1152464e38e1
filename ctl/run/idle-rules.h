/* Answers "why is it zero?" at the end of `run`. */
#pragma once

#include "ctl/client/reading.h"

struct warnings {
	char **texts;
	size_t count;
};

/*
 * Gives the daemon's findings. If it has none and the user channel @expected, which may be NULL,
 * has counted nothing, says why that is. *@out is set even after a failure.
 */
int find_idle_rules(const struct client *client, const struct channel *expected,
		    struct warnings **out);
void warnings_free(struct warnings *warnings);
DEFINE_AUTO(warnings, warnings_free)

/* On stderr, each line after @prefix. */
void warnings_print(const struct warnings *warnings, const char *prefix);
