/* Event rules, from their options and back. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"

extern const struct syntax rule_syntax;
extern const struct word rule_type_words[];

#define FILTER_OPTION(letter)                                                                \
	{                                                                                    \
		"filter", letter, "EXPRESSION", .help = "Only events for which this is true" \
	}

int rule_parse(const struct client *client, const struct arguments *arguments,
	       struct tally_event_rule **out);

/* Applies the FILTER_OPTION of @arguments, if they have it. */
int rule_parse_filter(const struct client *client, const struct arguments *arguments,
		      struct tally_event_rule *rule);

void rule_describe(const struct tally_event_rule *rule, struct arguments *section);

/* The type of channel that the rule's events count in. */
enum tally_map_channel_type rule_channel_type(const struct tally_event_rule *rule);
