/* Actions, from their options and back. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"

extern const struct word action_words[];
extern const struct word rate_words[];

/* @argument is the --action, which is added to @trigger. */
int action_parse(struct client *client, const struct argument *argument,
		 struct tally_trigger *trigger);

/* Adds an --action to @trigger. @rule is its condition's, if that has one. */
void action_describe(const struct tally_action *action, const struct tally_event_rule *rule,
		     const char *implied_session, struct arguments *trigger);
