/* The options of `run` that count the kernel's tracepoints, system calls and probes. */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/client.h"

/* clang-format off */
#define TRACED_OPTIONS \
	{ "syscall", 0, "GLOB", "Count entries into these system calls", .repeatable = true }, \
	{ "syscall-exit", 0, "GLOB", "Count their exits, which have ret, errno and duration", \
	  .repeatable = true }, \
	{ "tracepoint", 0, "GLOB", "Count these kernel tracepoints", .repeatable = true }, \
	{ "uprobe", 0, "PATH:SYMBOL", "Count calls of this function", .repeatable = true }, \
	{ "usdt", 0, "PATH:PROVIDER:NAME", "Count this USDT probe", .repeatable = true }
/* clang-format on */

/* Each has a channel of its name, since an entry and an exit would share a key. */
struct traced_option {
	const char *name;
	const char *title;
	enum tally_event_rule_type type;
	const char *location_prefix; /* NULL if it takes a glob */
};

/* Ends with a NULL name. */
extern const struct traced_option traced_options[];

/* NULL if none has that name. */
const struct traced_option *traced_option_find(const char *name);

bool has_traced_option(const struct arguments *arguments);

/* The rule for @use, which is one of @arguments' uses of @option. */
enum tally_error traced_rule_create(struct tally *handle, const struct traced_option *option,
				    const struct arguments *arguments, const struct argument *use,
				    struct tally_event_rule **rule);
