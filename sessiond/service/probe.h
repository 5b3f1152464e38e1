/* Trying a kernel event out, so that a rule for one that cannot be counted is refused. */
#pragma once

#include "sessiond/model/trigger.h"
#include "sessiond/service/daemon.h"

/* Calls @done once, possibly before it returns. */
void probe_rule(struct daemon *daemon, const struct rule *rule, consumer_callback *done,
		void *context);

/* What @done's reply means. */
int probe_verdict(const Consumer__Reply *reply, struct refusal *refusal);
