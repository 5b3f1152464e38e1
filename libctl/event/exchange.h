/*
 * An exchange is the one round trip of an attach: the process sends the description of its sites,
 * and gets its plan and its segments' descriptors. The connection lasts no longer. It needs the
 * attach lock.
 */
#pragma once

#include <stdbool.h>

#include "libctl/event/host.h"
#include "libctl/event/mapping.h"
#include "libctl/event/message.h"
#include "libctl/event/module.h"
#include "proto/frame.h"

/* The daemon's answer; see Reply in proto/attach.proto. */
struct reply {
	uint64_t generation;
	uint32_t generation_page;
	uint32_t cpu_count;
	uint64_t gauges;
	uint64_t features;
	uint64_t stranded_file;
	uint64_t cgroup_digest;
	struct bytes plan;
	struct bytes cgroup;
	struct bytes retired_groups; /* packed */

	size_t segment_count;
	struct offered_segment *segments;
};

struct exchange {
	/* What to say. */
	struct scratch *scratch;
	const struct module_list *modules;
	const struct tally_site *waiting_site;
	struct tally_module *wanted; /* among the modules, even if it is not open; or NULL */
	bool report_only;
	bool brings_missed_file;
	bool is_addition;
	bool is_freezing;
	uint64_t short_group; /* or 0 */
	uint64_t grown_group; /* likewise */

	/* What came of it. The descriptors are the caller's to close, even after a failure. */
	struct reply reply;
	struct frame_fds *fds;
	bool abandoned; /* the daemon has the request, and will count the waiting event as missed */
};

/* Hands the sites' missed events over to the daemon if it can. Takes about a second at most. */
int exchange_run(struct exchange *exchange);

/* After one whose attach ended in @failure, and whose descriptors are closed; see missed.h. */
void exchange_bring_missed_file(struct exchange *exchange, int failure);
