#include <errno.h>

#include "proto/message.h"
#include "sessiond/control/command.h"
#include "sessiond/messages/session.h"
#include "sessiond/rules/rules.h"

static int reply_with_session(const struct command_call *call, const struct session *session)
{
	Rpc__Session wire = RPC__SESSION__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;
	int err = wire_session(&wire, call->arena, session);

	reply.body_case = RPC__REPLY__BODY_SESSION;
	reply.session = &wire;
	return err ? err : client_reply(call->client, &reply);
}

int command_create_session(const struct command_call *call)
{
	struct session *session;
	int err = session_create(&call->daemon->registry, call->client->user,
				 call->request->create_session->name, &session, call->refusal);

	if (err)
		return err;
	err = reply_with_session(call, session);
	if (err)
		session_free(session);
	return err;
}

int command_destroy_session(const struct command_call *call)
{
	rules_destroy_session(call->daemon, call->session, call->client);
	return client_reply(call->client, NULL);
}

int command_start_session(const struct command_call *call)
{
	rules_set_started(call->daemon, call->session, true, call->client);
	return reply_with_session(call, call->session);
}

int command_stop_session(const struct command_call *call)
{
	rules_set_started(call->daemon, call->session, false, call->client);
	return reply_with_session(call, call->session);
}

int command_list_sessions(const struct command_call *call)
{
	const struct registry *registry = &call->daemon->registry;
	const char *name = call->request->list_sessions->name;
	struct user user = call->client->user;
	Rpc__Sessions list = RPC__SESSIONS__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;
	struct session *named = NULL;
	struct session *session;
	size_t count = 0;

	if (*name && session_require(registry, user, name, &named, call->refusal))
		return REFUSED;
	cds_list_for_each_entry (session, &registry->sessions, link)
		count++;
	list.sessions = wire_new_list(call->arena, &rpc__session__descriptor, count);
	if (!list.sessions)
		return -ENOMEM;
	cds_list_for_each_entry (session, &registry->sessions, link)
		if ((named ? session == named : realm_covers(user.realm, session->owner.realm)) &&
		    wire_session(list.sessions[list.n_sessions++], call->arena, session))
			return -ENOMEM;
	reply.body_case = RPC__REPLY__BODY_SESSIONS;
	reply.sessions = &list;
	return client_reply(call->client, &reply);
}

int command_add_channel(const struct command_call *call)
{
	const Rpc__Channel *wanted = call->request->add_channel->channel;
	Rpc__Channel wire = RPC__CHANNEL__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;
	struct channel_config config;
	struct channel *channel;

	if (!wanted)
		return refuse(call->refusal, REFUSAL_INVALID, "the request describes no channel");
	if (wire_parse_channel(wanted, &config, call->refusal))
		return REFUSED;

	int err = channel_create(call->session, wanted->name, &config, &channel, call->refusal);

	if (err)
		return err;
	rules_changed(call->daemon, call->session->owner.realm, call->client);
	wire_channel(&wire, channel);
	reply.body_case = RPC__REPLY__BODY_CHANNEL;
	reply.channel = &wire;
	return client_reply(call->client, &reply);
}

int command_remove_channel(const struct command_call *call)
{
	const Rpc__ChannelName *request = call->request->remove_channel;
	enum channel_type type;
	struct channel *channel;

	if (wire_parse_channel_type(request->type, &type, call->refusal) ||
	    channel_require(call->session, type, request->name, &channel, call->refusal))
		return REFUSED;
	channel_free(channel);
	rules_changed(call->daemon, call->session->owner.realm, call->client);
	return client_reply(call->client, NULL);
}
