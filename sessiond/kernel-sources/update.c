/*
 * It finds the events of the triggers that have not been tried out, as after a restart, and then
 * sends each channel's plan if that has changed. Both go by ascending IDs, since the model can
 * change between two calls; such a change submits another job.
 */
#include "sessiond/kernel-sources/update.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/log.h"
#include "proto/message.h"
#include "sessiond/kernel-sources/probe.h"
#include "sessiond/kernel-sources/trace-call.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/messages/tracer.h"
#include "sessiond/queue/queue.h"

struct trace_job {
	struct job job;
	uint64_t trigger_id; /* the last of each that it has dealt with */
	uint64_t channel_id;

	Tracer__Plan *sent;
	struct arena arena;
};

static bool traces_for_session(const struct trigger *trigger, const struct session *session)
{
	if (trigger_has_traced_rule(trigger))
		for_each_action (action, trigger)
			if (trigger_find_session(trigger, &action->target) == session)
				return true;
	return false;
}

static struct trigger *next_unknown(const struct session *session, uint64_t after)
{
	struct trigger *next = NULL;
	struct trigger *trigger;

	cds_list_for_each_entry (trigger, &session->registry->triggers, link)
		if (!trigger->traced && trigger->id > after && (!next || trigger->id < next->id) &&
		    traces_for_session(trigger, session))
			next = trigger;
	return next;
}

static struct channel *next_channel(const struct session *session, uint64_t after)
{
	struct channel *next = NULL;
	struct channel *channel;

	cds_list_for_each_entry (channel, &session->channels, link)
		if (channel->config.type == CHANNEL_KERNEL && channel->id > after &&
		    (!next || channel->id < next->id))
			next = channel;
	return next;
}

static void go_on(struct job *job);

/* Its scope was lost with both daemons, and waiting for a second exec would give a false 0. */
static bool has_lost_scope(const struct trigger *trigger)
{
	for_each_action (action, trigger) {
		const struct channel *channel = trigger_find_channel(trigger, &action->target);

		if (channel && channel->drops[DROP_DAEMON_GAP] && !tracer_find(channel))
			return true;
	}
	return false;
}

/* The next plan leaves it out, although the kernel may have been counting it until now. */
static void report_lost_rule(const struct trigger *trigger, const char *why)
{
	uint64_t mark = registry_next_id(trigger->registry);

	log_warning("trigger '%s' cannot count: %s", trigger->name, why);
	for_each_action (action, trigger) {
		struct channel *channel = trigger_find_started_channel(trigger, &action->target);

		if (!channel || channel->mark == mark || !tracer_find(channel))
			continue;
		channel->mark = mark;
		channel->drops[DROP_DAEMON_GAP]++;
		channel_touch(channel);
	}
}

static void on_events(void *context, const Consumer__Reply *reply)
{
	struct trace_job *trace = context;
	struct trigger *trigger;
	struct refusal refusal;

	cds_list_for_each_entry (trigger, &trace->job.daemon->registry.triggers, link) {
		if (trigger->id != trace->trigger_id || trigger->traced)
			continue;

		int err =
			probe_verdict(reply, &refusal) ?: wire_parse_events(reply->events, trigger);

		trigger->condition.rule.from_exec &= !has_lost_scope(trigger);
		if (err && reply && !trigger->tracing_failure)
			report_lost_rule(trigger, err < 0 ? strerror(-err) : refusal.message);
		free(trigger->tracing_failure);
		trigger->tracing_failure =
			err ? strdup(err < 0 ? strerror(-err) : refusal.message) : NULL;
	}
	go_on(&trace->job);
}

static void settle(void *context, const Consumer__Reply *reply)
{
	struct trace_job *trace = context;
	struct daemon *daemon = trace->job.daemon;
	struct source *source = registry_find_source(&daemon->registry, trace->sent->source);

	if (!source) {
		custody_release(daemon, trace->sent->source);
		return;
	}

	struct tracer *tracer = tracer_of(source);
	int err = wire_parse_failures(reply, trace->sent, tracer);

	if (reply && !reply->error)
		tracer->is_open = true;
	if (err || !reply || reply->error)
		tracer->digest = 0;
	for (size_t i = 0; i < tracer->failure_count; i++)
		log_warning("channel '%s' of session '%s' cannot count: %s", source->channel->name,
			    source->channel->session->name, tracer->failures[i].message);
	tracer_annotate_keys(tracer, &(cells_t){ 0 });
}

static void on_set(void *context, const Consumer__Reply *reply)
{
	settle(context, reply);
	go_on(context);
}

/* Leaves in trace->sent the plan to send, if there is one. */
static int prepare(struct trace_job *trace, struct channel *channel, struct tracer_plan *plan)
{
	AUTO_ARENA arena = { 0 };
	struct tracer *tracer = tracer_find(channel);
	int err = tracer_plan_make(plan, channel);

	if (err || (!tracer && !plan->triggers.count))
		return err;

	Tracer__Plan *wire = wire_tracer_plan(&arena, plan);

	if (!wire)
		return -ENOMEM;
	if (!tracer && !wire->n_bindings && !wire->n_scopes)
		return 0;
	err = tracer ? 0 : tracer_create(channel, &tracer);

	uint64_t digest = digest_message(DIGEST_START, &wire->base);

	if (err || digest == tracer->digest)
		return err;
	wire->source = tracer->source.id;
	wire->max_key_count = channel->keys.limit;
	wire->is_new = !tracer->is_open;
	trace->sent = wire_copy(&trace->arena, &wire->base);
	tracer->digest = trace->sent ? digest : 0;
	return trace->sent ? 0 : -ENOMEM;
}

/* True if a reply is to come. */
static bool send_plan(struct trace_job *trace, struct channel *channel)
{
	struct tracer_plan plan = { 0 };
	int err = prepare(trace, channel, &plan);

	tracer_plan_destroy(&plan);
	if (err)
		log_error("cannot plan channel '%s' of session '%s': %s", channel->name,
			  channel->session->name, strerror(-err));
	if (!trace->sent)
		return false;
	/* The kernel must not count into a slot before the journal has it. */
	channel_touch(channel);
	consumer_link_cork(&trace->job.daemon->consumer);
	return trace_call_set(trace->job.daemon, trace->sent, on_set, settle, trace);
}

static void forget_plan(struct trace_job *trace)
{
	arena_release(&trace->arena);
	trace->sent = NULL;
}

static void go_on(struct job *job)
{
	struct trace_job *trace = (struct trace_job *)job;
	struct session *session =
		job->daemon->stopping ? NULL
				      : session_find_id(&job->daemon->registry, job->session_id);
	struct trigger *trigger;
	struct channel *channel;

	forget_plan(trace);
	while (session && (trigger = next_unknown(session, trace->trigger_id))) {
		trace->trigger_id = trigger->id;
		if (trace_call_find(job->daemon, trigger, on_events, trace) == 0)
			return;

		/* A plan without this trigger would stop what it counts. The refill tries again. */
		session = NULL;
	}
	while (session && (channel = next_channel(session, trace->channel_id))) {
		trace->channel_id = channel->id;
		if (send_plan(trace, channel))
			return;
		forget_plan(trace);
	}
	job_done(job);
}

static bool is_concerned(const struct session *session)
{
	const struct trigger *trigger;
	const struct channel *channel;

	cds_list_for_each_entry (channel, &session->channels, link)
		if (tracer_find(channel))
			return true;
	cds_list_for_each_entry (trigger, &session->registry->triggers, link)
		if (traces_for_session(trigger, session))
			return true;
	return false;
}

int trace_job_submit(struct daemon *daemon, const struct session *session, struct client *client)
{
	if (!is_concerned(session))
		return 0;

	struct trace_job *trace = malloc(sizeof(*trace));

	if (!trace)
		return -ENOMEM;
	*trace = (struct trace_job){
		.job = { .start = go_on,
			 .daemon = daemon,
			 .session_id = session->id,
			 .client = client },
	};
	return job_submit(&trace->job);
}
