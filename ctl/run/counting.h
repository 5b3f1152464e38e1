/*
 * How `tallyctl run` counts. Its options become a session with channels and triggers in the private
 * daemon. Once the command has ended, their values are read, with the reason for any that is zero.
 */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/reading.h"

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

struct warnings {
	ARRAY(char *);
};

void warnings_free(struct warnings *warnings);
DEFINE_AUTO(warnings, warnings_free)

/* On stderr, each line after @prefix. */
void warnings_print(const struct warnings *warnings, const char *prefix);

struct counting;

/* Once this returns, process @pid counts from its next exec. It borrows the other arguments. */
int counting_start(const struct client *client, const struct arguments *arguments, pid_t pid,
		   struct counting **out);
void counting_free(struct counting *counting);
DEFINE_AUTO(counting, counting_free)

/* The events that could not be counted have keys too, which borrow from @counting. */
int counting_read(const struct counting *counting, struct reading **out);

/* Says why rules counted nothing. *@out is set even after a failure. */
int counting_explain(const struct counting *counting, const struct reading *reading,
		     struct warnings **out);
