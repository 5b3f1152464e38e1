/*
 * Whole triggers as tallyctl's users write and read them: one --condition and any number of
 * --action, each followed by its own options (options.h). The command line and a YAML file both
 * arrive here as a struct arguments, and both are written from one.
 */
#pragma once

#include "ctl/trigger/options.h"

extern const struct option_spec trigger_options[];
extern const struct syntax trigger_syntax;
extern const struct word condition_words[];

/* *@trigger is the caller's even after a failure. */
int trigger_parse(struct client *client, const struct arguments *arguments,
		  struct tally_trigger **trigger);

/* @implied_session, which may be NULL, is marked as a default. The caller frees the result. */
struct arguments *trigger_describe(const struct tally_trigger *trigger,
				   const char *implied_session);

/* Adds the "condition" and the "actions" of @trigger to a JSON object. */
void record_trigger(struct json_object *record, const struct tally_trigger *trigger);
