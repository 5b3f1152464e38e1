#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/message.h"
#include "sessiond/control/command.h"
#include "sessiond/messages/trigger.h"
#include "sessiond/plans/planner.h"
#include "sessiond/queue/queue.h"
#include "sessiond/reads/read-job.h"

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
	struct allowance allowance = allowance_begin(call->client->peer.account);
	Rpc__Explanations list = RPC__EXPLANATIONS__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;
	const struct trigger *trigger;

	list.explanations = wire_new_list(call->arena, &rpc__explanation__descriptor,
					  only ? 1 : trigger_count(registry));
	if (!list.explanations)
		return -ENOMEM;
	cds_list_for_each_entry (trigger, &registry->triggers, link)
		if (is_asked_about(call, trigger, only) &&
		    wire_explanation(list.explanations[list.n_explanations++], call->arena, trigger,
				     &allowance))
			return -ENOMEM;
	reply.body_case = RPC__REPLY__BODY_EXPLANATIONS;
	reply.explanations = &list;
	return client_reply(call->client, &reply);
}

/*
 * Keys made from fields join a channel when it is read, so only after a read can a map be called
 * full; and what the kernel makes of a plan is known only once that has been sent. This job follows
 * a read through a session's queue, and goes on with the next session.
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

/* Of the sessions with keys from fields or a tracer, the next by ID after @session_id. */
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
				action_has_fixed_key(action) && !trigger_has_traced_rule(trigger)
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
	int err = planner_refresh_realm(call->daemon,
					named ? named->owner.realm : call->client->user.realm);

	return err ? err : reply_with_explanations(call, named);
}

int reply_once_in_effect(const struct command_call *call, const struct trigger *trigger)
{
	return trigger_has_traced_rule(trigger) ? explain_after(call, trigger->name, 0)
						: reply_with_explanations(call, trigger);
}

int command_explain(const struct command_call *call)
{
	return explain_after(call, call->request->explain->name, 0);
}
