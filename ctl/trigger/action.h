/* Actions, from their options and back. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"

extern const struct word action_words[];

/* @argument is the --action, which is added to @trigger. */
int action_parse(struct client *client, const struct argument *argument,
		 struct tally_trigger *trigger);

void action_print(const struct tally_action *action);
