#include "sessiond/kernel-sources/probe.h"

#include <errno.h>

#include "kernel/catalogue/catalogue.h"
#include "proto/message.h"
#include "sessiond/kernel-sources/trace-call.h"

static void probe_counter(struct daemon *daemon, const struct rule *rule, consumer_callback *done,
			  void *context)
{
	Consumer__OpenCounter counter = CONSUMER__OPEN_COUNTER__INIT;
	Consumer__Request request = CONSUMER__REQUEST__INIT;

	counter.event = wire_string(rule->name);
	counter.scope_pid = rule->scope_pid;
	counter.scope_cgroup = wire_string(rule->scope_cgroup);
	counter.from_exec = rule->from_exec;
	request.body_case = CONSUMER__REQUEST__BODY_OPEN_COUNTER;
	request.open_counter = &counter;
	if (consumer_link_call(&daemon->consumer, &request, done, context))
		done(context, NULL);
}

void probe_trigger(struct daemon *daemon, struct trigger *trigger, consumer_callback *done,
		   void *context)
{
	if (trigger_has_traced_rule(trigger))
		trace_call_try(daemon, trigger, done, context);
	else
		probe_counter(daemon, &trigger->condition.rule, done, context);
}

static enum refusal_reason reason_for(const Consumer__Reply *reply)
{
	/* A counter's reply has no events, and says this of a name that no PMU has. */
	if (!reply->events && reply->error == ENXIO)
		return REFUSAL_UNKNOWN_EVENT;
	switch (reply->events ? reply->events->status : CATALOGUE_OK) {
	case CATALOGUE_NO_EVENT:
	case CATALOGUE_BAD_FILE:
		return REFUSAL_UNKNOWN_EVENT;
	case CATALOGUE_OLD_LIBELF:
		return REFUSAL_LIBELF_VERSION;
	case CATALOGUE_LOAD_FAILED:
		return REFUSAL_CATALOGUE;
	default:
		return REFUSAL_UNCOUNTABLE;
	}
}

int probe_verdict(const Consumer__Reply *reply, struct refusal *refusal)
{
	if (!reply)
		return refuse(refusal, REFUSAL_SYSTEM, "the consumer is not running");
	if (reply->n_failures)
		return refuse(refusal, REFUSAL_UNCOUNTABLE, "%s", reply->failures[0]->message);
	return reply->error ? refuse(refusal, reason_for(reply), "%s", reply->message) : 0;
}
