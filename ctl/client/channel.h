/* Turns a channel's options, from the command line or YAML, into its descriptor, and back. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/objects.h"
#include "ctl/client/vocabulary.h"

/* clang-format off */
#define CHANNEL_OPTIONS \
	{ "type", 't', "TYPE", "What the channel counts", channel_type_words, .required = true }, \
	{ "value-type", 0, "TYPE", "Where values wrap (default: signed-int-max)", \
	  .words = value_type_words }, \
	{ "max-key-count", 0, "COUNT", .help = "Room for this many series (default: 4096)" }, \
	{ "min-idle", 0, "DURATION", \
	  .help = "A series this idle makes way for a new one (default: 15m)" }, \
	{ "expire-after", 0, "DURATION", .help = "Forget a series that is idle for this long" }, \
	{ "update-policy", 0, "POLICY", "When triggers share a key, add once (default: per-event)", \
	  .words = update_policy_words }, \
	{ "buffer-ownership", 0, "OWNER", "Keep values apart for each (default: user)", \
	  .words = ownership_words }, \
	{ "dead-process-policy", 0, "POLICY", \
	  "For a dead process's values (default: sum-into-shared)", \
	  .words = dead_group_policy_words }
/* clang-format on */

/* @name may be NULL. *@descriptor is the caller's even after a failure. */
int channel_parse(const struct arguments *arguments, const char *name,
		  struct tally_map_channel_descriptor **descriptor);

/* The syntax of @arguments has the CHANNEL_OPTIONS. */
void channel_describe(const struct tally_map_channel *channel, struct arguments *arguments);
