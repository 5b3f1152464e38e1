/* Conditions, from their options and back. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"

extern const struct word condition_words[];

/* @argument is the --condition. */
int condition_parse(struct client *client, const struct argument *argument,
		    struct tally_condition **out);

void condition_print(const struct tally_condition *condition);
