#include "sessiond/kernel-sources/trace-call.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/scoped.h"
#include "proto/message.h"
#include "sessiond/messages/tracer.h"

static void fail(consumer_callback *callback, void *context, int error, const char *message)
{
	Consumer__Reply reply = CONSUMER__REPLY__INIT;

	reply.error = error;
	reply.message = wire_string(message);
	callback(context, &reply);
}

int trace_call_find(struct daemon *daemon, const struct trigger *trigger, consumer_callback *done,
		    void *context)
{
	Consumer__Request request = CONSUMER__REQUEST__INIT;
	Tracer__Query query;

	wire_query(&query, trigger);
	request.body_case = CONSUMER__REQUEST__BODY_FIND_EVENTS;
	request.find_events = &query;
	return consumer_link_call(&daemon->consumer, &request, done, context);
}

bool trace_call_set(struct daemon *daemon, Tracer__Plan *plan, consumer_callback *done,
		    consumer_callback *failed, void *context)
{
	Consumer__Request request = CONSUMER__REQUEST__INIT;

	request.body_case = CONSUMER__REQUEST__BODY_SET_TRACER;
	request.set_tracer = plan;
	if (tracer__plan__get_packed_size(plan) > LIMIT_TRACER_PLAN)
		fail(failed, context, E2BIG,
		     "the rules of one kernel channel, repeated for each event, are over the limit "
		     "of 15 MiB (match fewer events, or spread the triggers over channels)");
	else if (consumer_link_call(&daemon->consumer, &request, done, context))
		failed(context, NULL);
	else
		return true;
	return false;
}

struct trial {
	struct daemon *daemon;
	struct trigger *trigger;
	consumer_callback *done;
	void *context;
};

static void on_found(void *context, const Consumer__Reply *reply)
{
	AUTO_FREE struct trial *trial = context;
	__attribute__((cleanup(tracer_plan_destroy))) struct tracer_plan plan = { 0 };
	AUTO_ARENA arena = { 0 };

	if (!reply || reply->error) {
		trial->done(trial->context, reply);
		return;
	}

	int err = wire_parse_events(reply->events, trial->trigger)
			  ?: tracer_plan_try(&plan, trial->trigger);
	Tracer__Plan *wire = err ? NULL : wire_tracer_plan(&arena, &plan);

	if (!wire) {
		fail(trial->done, trial->context, err ? -err : ENOMEM,
		     err == -E2BIG ? TRACER_TOO_MANY_STEPS : strerror(ENOMEM));
		return;
	}
	wire->max_key_count = 1;
	trace_call_set(trial->daemon, wire, trial->done, trial->done, trial->context);
}

void trace_call_try(struct daemon *daemon, struct trigger *trigger, consumer_callback *done,
		    void *context)
{
	struct trial *trial = malloc(sizeof(*trial));

	if (!trial) {
		fail(done, context, ENOMEM, strerror(ENOMEM));
		return;
	}
	*trial = (struct trial){ daemon, trigger, done, context };
	if (trace_call_find(daemon, trigger, on_found, trial))
		on_found(trial, NULL);
}
