/* Trying a kernel event out, so that a rule for one that cannot be counted is refused. */
#pragma once

#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/trigger.h"

/* For a trigger with a kernel rule. Calls @done once, possibly before it returns. */
void probe_trigger(struct daemon *daemon, struct trigger *trigger, consumer_callback *done,
		   void *context);

/* What @done's reply means. */
int probe_verdict(const Consumer__Reply *reply, struct refusal *refusal);
