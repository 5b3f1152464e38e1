/* What an increment adds, and under which labels. add-trigger and run share these options. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"

/* clang-format off */
#define INCREMENT_OPTIONS \
	{ "by", 0, "FIELD", "Make a key for each value of the field", .repeatable = true }, \
	{ "amount", 0, "FIELD|INTEGER", .help = "Add this instead of 1" }, \
	{ "histogram", 0, "FIELD", .help = "Keep a histogram of the field" }, \
	{ "buckets", 0, "BOUND,...", .help = "Its inclusive upper bounds (default: powers of two)" }, \
	{ "unit", 0, "UNIT", .help = "The unit of what is added, such as ns or bytes" }, \
	{ "description", 0, "TEXT", .help = "What is counted, for those who read it" }
/* clang-format on */

int increment_parse(const struct client *client, const struct arguments *arguments,
		    struct tally_action *action);

void increment_describe(const struct tally_action *action, struct arguments *section);
