#include <errno.h>

#include "sessiond/control/command.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/trigger-check.h"
#include "sessiond/plans/planner.h"
#include "sessiond/reads/read-job.h"

static int find_session(const struct command_call *call, struct session **session)
{
	const struct registry *registry = &call->daemon->registry;
	const Rpc__Read *request = call->request->read;
	struct user user = call->client->user;

	if (!request->channel_id)
		return session_require(registry, user, request->session, session, call->refusal);

	struct channel *channel = channel_find_id(registry, request->channel_id);

	if (!channel || !realm_covers(user.realm, channel->session->owner.realm))
		return refuse(call->refusal, REFUSAL_NO_CHANNEL, "the channel has been removed");
	*session = channel->session;
	return 0;
}

int command_read(const struct command_call *call)
{
	const Rpc__Read *request = call->request->read;
	struct read_order order = {
		.purpose = READ_TO_SHOW,
		.channel_id = request->channel_id,
		.group_id = request->group_id,
		.omit_keys = request->omit_keys,
		.omit_values = request->omit_values,
		.totals = request->totals,
		.reset = request->reset,
	};
	struct session *session;

	if (order.group_id && !order.channel_id)
		return refuse(call->refusal, REFUSAL_INVALID, "a group is named with its channel");
	if (order.reset && (order.group_id || order.omit_values))
		return refuse(call->refusal, REFUSAL_INVALID,
			      "a reset has to read all the values that it clears");
	if (order.totals && (order.group_id || order.omit_values))
		return refuse(call->refusal, REFUSAL_INVALID, "totals are of all groups' values");
	if (find_session(call, &session))
		return REFUSED;
	return read_job_submit(call->daemon, session, &order, call->client);
}

int command_clear_session(const struct command_call *call)
{
	return read_job_submit(call->daemon, call->session,
			       &(struct read_order){ .purpose = READ_TO_CLEAR, .reset = true },
			       call->client);
}

int command_add_value(const struct command_call *call)
{
	const Rpc__AddValue *request = call->request->add_value;
	struct channel *channel;

	if (channel_require(call->session, CHANNEL_USER, request->channel, &channel,
			    call->refusal) ||
	    key_check(request->key, call->refusal))
		return REFUSED;
	if (!call->session->started)
		return refuse(call->refusal, REFUSAL_STOPPED,
			      "session '%s' is stopped, so its values cannot change",
			      call->session->name);

	/* The keys of the triggers that are already there come first. */
	int err = planner_refresh_realm(call->daemon, call->session->owner.realm);

	if (!err)
		err = channel_add_shared(channel, request->key, request->amount);
	if (err == -ENOSPC && channel->keys.drop_reason != DROP_MAP_FULL)
		return -EDQUOT;
	if (err == -ENOSPC)
		return refuse(call->refusal, REFUSAL_LIMIT,
			      "the map of channel '%s' is full (%u keys), so it cannot take '%s'",
			      channel->name, channel->keys.limit, request->key);
	return err ? err : client_reply(call->client, NULL);
}
