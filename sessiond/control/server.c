#include "sessiond/control/server.h"

#include <errno.h>
#include <stddef.h>

#include "base/scoped.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"
#include "rules/filter/program.h"
#include "sessiond/persistence/room.h"

struct client {
	struct peer peer;
	struct user user;
	struct pending_reply reply; /* it has one request at a time */
	struct subscriber subscriber;
};

static int command_hello(const struct command_call *call)
{
	Rpc__Hello hello = RPC__HELLO__INIT;

	if (call->request->hello->protocol_version < PROTOCOL_VERSION_OLDEST)
		return refuse(
			call->refusal, REFUSAL_VERSION,
			"the client speaks protocol version %u, and the daemon none before %d",
			call->request->hello->protocol_version, PROTOCOL_VERSION_OLDEST);
	hello.protocol_version = PROTOCOL_VERSION;
	hello.filter_format_version = FILTER_FORMAT_VERSION;
	hello.release = TALLY_RELEASE;
	hello.boot_id = (char *)call->control->boot_id;
	hello.administrator = call->user.realm == REALM_ADMINISTRATORS;
	return reply_send(call->reply, &hello.base);
}

struct command {
	command_function *run;

	/* Where its message has the name of a session to look up first; 0 if it has none. */
	size_t session_offset;

	bool changes_rules;
	bool is_queued;
	enum journal_need journal_need;
};

#define BODY(name) RPC__REQUEST__BODY_##name

static const struct command commands[] = {
	[BODY(HELLO)] = { .run = command_hello },
	[BODY(CREATE_SESSION)] = { .run = command_create_session,
				   .journal_need = NEED_CONFIGURATION },
	[BODY(DESTROY_SESSION)] = { .run = command_destroy_session,
				    .session_offset = offsetof(Rpc__Name, name),
				    .changes_rules = true,
				    .journal_need = NEED_REMOVAL },
	[BODY(START_SESSION)] = { .run = command_start_session,
				  .session_offset = offsetof(Rpc__Name, name),
				  .changes_rules = true,
				  .journal_need = NEED_CONFIGURATION },
	[BODY(STOP_SESSION)] = { .run = command_stop_session,
				 .session_offset = offsetof(Rpc__Name, name),
				 .changes_rules = true,
				 .journal_need = NEED_REMOVAL },
	[BODY(CLEAR_SESSION)] = { .run = command_clear_session,
				  .session_offset = offsetof(Rpc__Name, name),
				  .is_queued = true },
	[BODY(LIST_SESSIONS)] = { .run = command_list_sessions },
	[BODY(ADD_CHANNEL)] = { .run = command_add_channel,
				.session_offset = offsetof(Rpc__AddChannel, session),
				.changes_rules = true,
				.journal_need = NEED_CONFIGURATION },
	[BODY(REMOVE_CHANNEL)] = { .run = command_remove_channel,
				   .session_offset = offsetof(Rpc__ChannelName, session),
				   .changes_rules = true,
				   .journal_need = NEED_REMOVAL },
	[BODY(READ)] = { .run = command_read, .is_queued = true },
	[BODY(ADD_VALUE)] = { .run = command_add_value,
			      .session_offset = offsetof(Rpc__AddValue, session),
			      .journal_need = NEED_STATE },
	[BODY(ADD_TRIGGER)] = { .run = command_add_trigger,
				.changes_rules = true,
				.journal_need = NEED_CONFIGURATION },
	[BODY(REMOVE_TRIGGER)] = { .run = command_remove_trigger,
				   .changes_rules = true,
				   .journal_need = NEED_REMOVAL },
	[BODY(LIST_TRIGGERS)] = { .run = command_list_triggers },
	[BODY(EXPLAIN)] = { .run = command_explain, .is_queued = true },
	[BODY(LIST_EVENTS)] = { .run = command_list_events },
	[BODY(LIST_KERNEL_EVENTS)] = { .run = command_list_kernel_events },
	[BODY(SUBSCRIBE)] = { .run = command_subscribe },
	[BODY(APPLY)] = { .run = command_apply,
			  .changes_rules = true,
			  .journal_need = NEED_CONFIGURATION },
	[BODY(GET_HEALTH)] = { .run = command_get_health },
};

static int make_journal_room(const struct command_call *call, enum journal_need need)
{
	if (need == NEED_NO_JOURNAL)
		return 0;
	call->reply->journal_need = need;
	return journal_make_room(call->control->journal, need,
				 room_for_request(call->registry, call->request, call->session),
				 call->refusal);
}

static int command_run(struct command_call *call)
{
	size_t body = call->request->body_case;
	const struct command *command = body < ARRAY_LENGTH(commands) ? &commands[body] : NULL;

	if (!command || !command->run)
		return refuse(call->refusal, REFUSAL_UNSUPPORTED,
			      "this daemon (Tally " TALLY_RELEASE ") does not know that request");
	if (command->session_offset) {
		/* The bodies are a union of pointers, so any one of them is the message. */
		const char *message = (const char *)call->request->hello;
		const char *name = *(const char *const *)(message + command->session_offset);

		if (session_require(call->registry, call->user, name, &call->session,
				    call->refusal))
			return REFUSED;
	}

	if ((command->changes_rules && quota_check(call->account, RESOURCE_RULE_CHANGES, 1)) ||
	    (command->is_queued &&
	     quota_charge(&call->reply->job, call->account, RESOURCE_JOBS, 1)))
		return -EDQUOT;
	return make_journal_room(call, command->journal_need) ? REFUSED : command->run(call);
}

static struct account *identify(struct peer *peer)
{
	struct client *client = (struct client *)peer;
	struct control *control = peer->listener->owner;
	uid_t uid = peer->uid;
	bool administrator =
		uid == 0 || uid == geteuid() ||
		(control->has_admin_group && peer_is_in_group(peer, control->admin_group));

	client->user = (struct user){ uid, administrator ? REALM_ADMINISTRATORS : uid };
	client->reply = (struct pending_reply){ .peer = peer, .journal = control->journal };
	client->subscriber.peer = peer;
	return account_get(&control->registry->quotas, client->user.realm);
}

/* For what is not about any one request. */
static void refuse_connection(struct client *client, const struct refusal *refusal)
{
	client->reply.request_id = 0;
	reply_refuse(&client->reply, REFUSED, refusal);
	connection_finish(&client->peer.connection);
}

static void on_frame(struct connection *connection, const uint8_t *message, size_t size)
{
	struct client *client = (struct client *)connection;
	struct control *control = client->peer.listener->owner;
	AUTO_ARENA arena = { 0 };
	struct refusal refusal;
	const Rpc__Request *request = wire_unpack(&arena, &rpc__request__descriptor, message, size);

	if (!request) {
		refusal_set(&refusal, REFUSAL_MALFORMED, "the frame does not hold a valid request");
		refuse_connection(client, &refusal);
		return;
	}
	client->reply.request_id = request->id;
	reply_hold(&client->reply);

	int err = command_run(&(struct command_call){
		.control = control,
		.registry = control->registry,
		.user = client->user,
		.account = client->peer.account,
		.reply = &client->reply,
		.subscriber = &client->subscriber,
		.request = request,
		.arena = &arena,
		.refusal = &refusal,
	});

	if (err)
		reply_refuse(&client->reply, err, &refusal);
	reply_release(&client->reply);
}

static void on_bad_frame(struct connection *connection, int err, uint32_t length)
{
	struct refusal refusal;

	if (err == -EDQUOT)
		quotas_explain(((struct peer *)connection)->account->quotas, &refusal);
	else if (err == -EMSGSIZE)
		refusal_set(&refusal, REFUSAL_MALFORMED,
			    "the request has %u bytes, and the limit is %u", length,
			    LIMIT_CONTROL_REQUEST);
	else
		refusal_set(&refusal, REFUSAL_MALFORMED, "this is not a frame of Tally's protocol");
	refuse_connection((struct client *)connection, &refusal);
}

static void on_drained(struct connection *connection)
{
	struct client *client = (struct client *)connection;

	reply_end_resets(&client->reply);
	subscriber_catch_up(&client->subscriber);
}

static void on_closed(struct connection *connection)
{
	struct client *client = (struct client *)connection;

	reply_end_resets(&client->reply);
	free(client->reply.reset_channels.items);
	subscriber_destroy(&client->subscriber);
	peer_free(&client->peer);
}

static void reject(struct peer *peer)
{
	struct refusal refusal;

	quotas_explain(peer->account->quotas, &refusal);
	refusal.reason = REFUSAL_BUSY;
	refuse_connection((struct client *)peer, &refusal);
}

static const struct service service = {
	.peer_size = sizeof(struct client),
	.handler = {
		.frame_limit = LIMIT_CONTROL_REQUEST,
		.frame = on_frame,
		.bad_frame = on_bad_frame,
		.drained = on_drained,
		.closed = on_closed,
	},
	.resource = RESOURCE_CONNECTIONS,
	.identify = identify,
	.reject = reject,
};

int control_start(struct control *control, int fd, struct scheduler *scheduler)
{
	return fd < 0 ? fd : listener_start(&control->listener, fd, &service, scheduler, control);
}
