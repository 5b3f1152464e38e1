/* Whole triggers, from their options and back. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"

extern const struct option_spec trigger_options[];
extern const struct syntax trigger_syntax;

/* *@trigger is the caller's even after a failure. */
int trigger_parse(struct client *client, const struct arguments *arguments,
		  struct tally_trigger **trigger);

/* @implied_session, which may be NULL, is marked as a default. The caller frees the result. */
struct arguments *trigger_describe(const struct tally_trigger *trigger,
				   const char *implied_session);
