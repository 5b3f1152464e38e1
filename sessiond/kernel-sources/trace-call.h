/* The calls to the consumer about tracepoints, system calls and probes. */
#pragma once

#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/trigger.h"

/* Asks for the events of the trigger's rule, as consumer_link_call() does. */
int trace_call_find(struct daemon *daemon, const struct trigger *trigger, consumer_callback *done,
		    void *context);

/* True if @done will be called. Otherwise @failed has been, with the cause or with NULL. */
bool trace_call_set(struct daemon *daemon, Tracer__Plan *plan, consumer_callback *done,
		    consumer_callback *failed, void *context);

/* Gives the trigger its events, and tries its programs out. Calls @done once, possibly at once. */
void trace_call_try(struct daemon *daemon, struct trigger *trigger, consumer_callback *done,
		    void *context);
