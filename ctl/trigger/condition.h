/* Conditions, from their options and back. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"

extern const struct word condition_words[];

/* @argument is the --condition. */
int condition_parse(struct client *client, const struct argument *argument,
		    struct tally_condition **out);

/* Adds a --condition to @trigger. */
void condition_describe(const struct tally_condition *condition, const char *implied_session,
			struct arguments *trigger);
