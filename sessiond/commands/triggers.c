#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "sessiond/commands/command.h"
#include "sessiond/service/planner.h"
#include "sessiond/service/queue.h"
#include "sessiond/service/read-job.h"
#include "sessiond/service/rules.h"
#include "sessiond/wire/message.h"
#include "sessiond/wire/trigger.h"

static size_t count_triggers(const struct registry *registry)
{
	const struct trigger *trigger;
	size_t count = 0;

	cds_list_for_each_entry (trigger, &registry->triggers, link)
		count++;
	return count;
}

/* @only, or with NULL all that the client can see. */
static bool is_asked_about(const struct command_call *call, const struct trigger *trigger,
			   const struct trigger *only)
{
	return only ? trigger == only
		    : realm_covers(call->client->user.realm, trigger->owner.realm);
}

static int reply_with_explanations(const struct command_call *call, const struct trigger *only)
{
	const struct registry *registry = &call->daemon->registry;
	Rpc__Explanations list = RPC__EXPLANATIONS__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;
	const struct trigger *trigger;

	list.explanations = wire_new_list(call->arena, &rpc__explanation__descriptor,
					  only ? 1 : count_triggers(registry));
	if (!list.explanations)
		return -ENOMEM;
	cds_list_for_each_entry (trigger, &registry->triggers, link)
		if (is_asked_about(call, trigger, only) &&
		    wire_explanation(list.explanations[list.n_explanations++], call->arena,
				     trigger))
			return -ENOMEM;
	reply.body_case = RPC__REPLY__BODY_EXPLANATIONS;
	reply.explanations = &list;
	return client_reply(call->client, &reply);
}

static void remove_trigger(const struct command_call *call, struct trigger *trigger)
{
	realm_t realm = trigger->owner.realm;

	trigger_free(trigger);
	rules_changed(call->daemon, realm, call->client);
}

/* Takes @trigger. */
static int install(const struct command_call *call, struct trigger *trigger)
{
	int err = trigger_add(&call->daemon->registry, trigger, call->refusal);

	if (err) {
		trigger_free(trigger);
		return err;
	}
	rules_changed(call->daemon, trigger->owner.realm, call->client);
	err = reply_with_explanations(call, trigger);
	if (err)
		remove_trigger(call, trigger);
	return err;
}

/* A kernel event is tried out first, so that one that cannot be counted is refused. */
struct probe {
	struct daemon *daemon;
	struct client *client;
	struct trigger *trigger;
};

static void on_probed(void *context, const Consumer__Reply *reply)
{
	struct probe *probe = context;
	AUTO_ARENA arena = { 0 };
	struct refusal refusal;
	int err = REFUSED;

	if (!reply)
		refusal_set(&refusal, REFUSAL_SYSTEM, "the consumer is not running");
	else if (reply->error)
		refusal_set(&refusal, REFUSAL_UNCOUNTABLE, "%s", reply->message);
	if (!reply || reply->error)
		trigger_free(probe->trigger);
	else
		err = install(&(struct command_call){ .daemon = probe->daemon,
						      .client = probe->client,
						      .arena = &arena,
						      .refusal = &refusal },
			      probe->trigger);
	if (err)
		client_refuse(probe->client, err, &refusal);
	client_release(probe->client);
	free(probe);
}

static int start_probe(const struct command_call *call, struct trigger *trigger)
{
	const struct rule *rule = &trigger->condition.rule;
	Consumer__OpenCounter counter = CONSUMER__OPEN_COUNTER__INIT;
	Consumer__Request request = CONSUMER__REQUEST__INIT;
	struct probe *probe = malloc(sizeof(*probe));

	if (!probe) {
		trigger_free(trigger);
		return -ENOMEM;
	}
	*probe = (struct probe){ call->daemon, call->client, trigger };
	counter.event = wire_string(rule->name);
	counter.scope_pid = rule->scope_pid;
	counter.from_exec = rule->from_exec;
	request.body_case = CONSUMER__REQUEST__BODY_OPEN_COUNTER;
	request.open_counter = &counter;
	client_hold(call->client);
	if (consumer_link_call(&call->daemon->consumer, &request, on_probed, probe))
		on_probed(probe, NULL);
	return 0;
}

int command_add_trigger(const struct command_call *call)
{
	struct trigger *trigger;
	int err = wire_parse_trigger(call->request->add_trigger, call->client->user, &trigger,
				     call->refusal);

	if (err)
		return err;
	return trigger_has_rule(trigger, RULE_KERNEL_PMU) ? start_probe(call, trigger)
							  : install(call, trigger);
}

int command_remove_trigger(const struct command_call *call)
{
	const Rpc__TriggerName *request = call->request->remove_trigger;
	struct trigger *trigger;

	if (trigger_require(&call->daemon->registry, call->client->user, request->name,
			    request->has_owner ? &request->owner_uid : NULL, &trigger,
			    call->refusal))
		return REFUSED;
	remove_trigger(call, trigger);
	return client_reply(call->client, NULL);
}

int command_list_triggers(const struct command_call *call)
{
	const struct registry *registry = &call->daemon->registry;
	Rpc__Triggers list = RPC__TRIGGERS__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;
	const struct trigger *trigger;

	list.triggers = arena_new(call->arena, Rpc__Trigger *, count_triggers(registry));
	if (!list.triggers)
		return -ENOMEM;
	cds_list_for_each_entry (trigger, &registry->triggers, link)
		if (realm_covers(call->client->user.realm, trigger->owner.realm))
			list.triggers[list.n_triggers++] = wire_trigger(trigger);
	reply.body_case = RPC__REPLY__BODY_TRIGGERS;
	reply.triggers = &list;
	return client_reply(call->client, &reply);
}

/*
 * Keys made from fields join a channel when it is read, so only after a read can a map be called
 * full. This job follows one through a session's queue, and goes on with the next session.
 */
struct explain_job {
	struct job job;
	char name[];
};

static int explain_after(const struct command_call *call, const char *name, uint64_t session_id);

static void on_session_read(struct job *job)
{
	AUTO_ARENA arena = { 0 };
	struct refusal refusal;
	const struct command_call call = {
		.daemon = job->daemon, .client = job->client, .arena = &arena, .refusal = &refusal
	};
	int err = explain_after(&call, ((struct explain_job *)job)->name, job->session_id);

	if (err)
		client_refuse(job->client, err, &refusal);
	job_done(job);
}

/* Of the sessions that get keys from fields, the one with the lowest ID above @session_id. */
static const struct session *next_to_read(const struct command_call *call,
					  const struct trigger *only, uint64_t session_id)
{
	const struct session *next = NULL;
	const struct trigger *trigger;

	cds_list_for_each_entry (trigger, &call->daemon->registry.triggers, link) {
		if (!is_asked_about(call, trigger, only))
			continue;
		for_each_action (action, trigger) {
			const struct session *session =
				action_has_fixed_key(action)
					? NULL
					: trigger_find_session(trigger, &action->target);

			if (session && session->id > session_id &&
			    (!next || session->id < next->id))
				next = session;
		}
	}
	return next;
}

static int read_then_explain(const struct command_call *call, const char *name,
			     const struct session *session)
{
	size_t size = strlen(name) + 1;
	int err = read_job_submit(call->daemon, session,
				  &(struct read_order){ .purpose = READ_TO_CHECK }, NULL);

	if (err)
		return err;

	struct explain_job *explain = malloc(sizeof(*explain) + size);

	if (!explain)
		return -ENOMEM;
	explain->job = (struct job){ .start = on_session_read,
				     .daemon = call->daemon,
				     .session_id = session->id,
				     .client = call->client };
	memcpy(explain->name, name, size);
	return job_submit(&explain->job);
}

static int explain_after(const struct command_call *call, const char *name, uint64_t session_id)
{
	struct trigger *named = NULL;

	if (*name && trigger_require(&call->daemon->registry, call->client->user, name, NULL,
				     &named, call->refusal))
		return REFUSED;

	const struct session *session = next_to_read(call, named, session_id);

	if (session)
		return read_then_explain(call, name, session);

	/* Whether a map is full also depends on the fixed keys that are yet to be admitted. */
	int err = planner_refresh_all(call->daemon);

	return err ? err : reply_with_explanations(call, named);
}

int command_explain(const struct command_call *call)
{
	return explain_after(call, call->request->explain->name, 0);
}

int command_subscribe(const struct command_call *call)
{
	struct client *client = call->client;

	arena_release(&client->subscription_arena);
	client->subscription =
		wire_copy(&client->subscription_arena, &call->request->subscribe->base);
	return client->subscription ? client_reply(client, NULL) : -ENOMEM;
}
