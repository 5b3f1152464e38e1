/*
 * A probe has the consumer try a trigger's kernel event out before the trigger is added, so that a
 * rule that cannot be counted is refused with the reason.
 */
#pragma once

#include "sessiond/consumer/link.h"
#include "sessiond/model/trigger.h"

#define TRACER_PLAN_TOO_LARGE                                                           \
	"the rules of one kernel channel, repeated for each event, are over the limit " \
	"of 15 MiB (match fewer events, or spread the triggers over channels)"

/* The caller fills it in, and keeps it until it is done. */
struct probe {
	struct consumer_link *consumer;
	struct trigger *trigger; /* with a kernel rule */
	struct refusal *refusal;

	/* Called once, with 0 or REFUSED, and possibly before probe_start() returns. */
	void (*done)(struct probe *probe, int err);
};

void probe_start(struct probe *probe);

/* Only asks for the events of a traced rule, as consumer_link_call() does. */
int probe_find_events(struct consumer_link *consumer, const struct trigger *trigger,
		      consumer_callback *done, void *context);

/* What the consumer's reply to that means. */
int probe_verdict(const Consumer__Reply *reply, struct refusal *refusal);
