/*
 * How `tallyctl run` counts. Its options become a session with channels and triggers in the private
 * daemon. Once the command has ended, their values are read, with the reason for any that is zero.
 */
#pragma once

#include "ctl/cli/arguments.h"
#include "ctl/client/reading.h"

/* An option of `run` that names events to count, such as --syscall. */
struct event_option {
	struct option_spec spec;
	enum tally_event_rule_type type;

	/* Those that BPF counts have these. Each counts in a channel of its own name, since an
	 * entry and an exit would share a key. */
	const char *title;
	const char *location_prefix; /* NULL if it takes a glob */
};

extern const struct option_table event_option_table;

/* NULL if none has that name. */
const struct event_option *event_option_find(const char *name);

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
