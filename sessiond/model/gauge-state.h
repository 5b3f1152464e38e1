/* These are what plans, processes and metrics have to remember about gauges; gauge.h says why. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

/* How a plan feeds one gauge. */
struct gauge_feed {
	uint64_t gauge; /* a digest of its channel's ID, its name and its labels */
	uint64_t sites; /* and one of which sites raise it, and which lower it */
	bool is_apart;  /* in a gauge group */
	bool is_late;   /* the process has emitted events that it did not see */
};

/* A process's, as of its last attach. */
struct gauge_feeds {
	ARRAY(struct gauge_feed) list; /* ascending by gauge */
	bool is_known;    /* false until it first attaches, or if 0.1.0 journalled it */
	bool lacked_room; /* for a gauge group, at some time */
};

/* See gauge-rules.h. */
struct gauge_rule {
	uint64_t digest;
	uint64_t declared_in; /* as a metric's */
};

/* A metric's. */
struct gauge_state {
	bool has_missed; /* events; this outlasts the processes that emitted them */
	bool is_partial; /* for that reason, or because a living process has yet to attach again */
	bool has_dropped_work; /* of a process that was killed */
	bool is_in_debt;       /* it has dropped work, and the last read found it below 0 */
	bool has_had_debt;     /* so did two reads in a row, since the last clear */
	bool is_being_zeroed;  /* by the clear that is under way */
	uint64_t declared_in;  /* as a metric's, by an action that makes it a gauge */

	/* In a user channel; a counter has the last two as well, since it may become a gauge. */
	ARRAY(struct gauge_rule) rules;
	uint64_t planned_in;    /* as `declared_in` */
	uint64_t counted_since; /* the last ID when a process first got a plan for it; or 0 */

	/* In a kernel channel: the newest trigger that has fed it, and that when it was stopped. */
	uint64_t newest_trigger;
	uint64_t stopped_trigger;
};
