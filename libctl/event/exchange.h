/* One conversation with the daemon, on a connection that lasts no longer. Needs the attach lock. */
#pragma once

#include <stdbool.h>

#include "libctl/event/module.h"
#include "libctl/event/reply.h"
#include "libctl/event/scratch.h"
#include "proto/frame.h"

struct exchange {
	/* What to say. */
	struct scratch *scratch;
	const struct module_list *modules;
	const struct tally_site *waiting_site;
	bool report_only;

	/* What came of it. The descriptors are the caller's to close, even after a failure. */
	struct reply reply;
	struct frame_fds fds;
	bool abandoned; /* the daemon has the request, and will count the waiting event as missed */
};

/* Hands the sites' missed events over to the daemon if it can. Takes about a second at most. */
int exchange_run(struct exchange *exchange);
