/*
 * A kernel channel's sources are its perf counters and its tracer, which the consumer opens. This
 * brings them in line with the triggers: it queues the jobs that open, replan and retire them.
 */
#pragma once

#include "sessiond/reads/read.h"

/* For every session. @reply, which may be NULL, is held until the consumer has done it all. */
void kernel_sources_update(struct reader *reader, struct pending_reply *reply);
