#include "sessiond/service/probe.h"

#include "sessiond/wire/message.h"

void probe_rule(struct daemon *daemon, const struct rule *rule, consumer_callback *done,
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

int probe_verdict(const Consumer__Reply *reply, struct refusal *refusal)
{
	if (!reply)
		return refuse(refusal, REFUSAL_SYSTEM, "the consumer is not running");
	return reply->error ? refuse(refusal, REFUSAL_UNCOUNTABLE, "%s", reply->message) : 0;
}
