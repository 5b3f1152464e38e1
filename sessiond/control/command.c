#include "sessiond/control/command.h"

#include <errno.h>
#include <stddef.h>

#include "base/scoped.h"
#include "proto/fixed-limits.h"
#include "rules/filter/program.h"
#include "sessiond/persistence/room.h"

static int command_hello(const struct command_call *call)
{
	Rpc__Hello hello = RPC__HELLO__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;

	if (call->request->hello->protocol_version < PROTOCOL_VERSION_OLDEST)
		return refuse(
			call->refusal, REFUSAL_VERSION,
			"the client speaks protocol version %u, and the daemon none before %d",
			call->request->hello->protocol_version, PROTOCOL_VERSION_OLDEST);
	hello.protocol_version = PROTOCOL_VERSION;
	hello.filter_format_version = FILTER_FORMAT_VERSION;
	hello.release = TALLY_RELEASE;
	hello.boot_id = call->daemon->boot_id;
	hello.administrator = call->client->user.realm == REALM_ADMINISTRATORS;
	reply.body_case = RPC__REPLY__BODY_HELLO;
	reply.hello = &hello;
	return client_reply(call->client, &reply);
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
	call->client->journal_need = need;
	return journal_make_room(
		call->daemon, need,
		room_for_request(&call->daemon->registry, call->request, call->session),
		call->refusal);
}

int command_run(struct command_call *call)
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

		if (session_require(&call->daemon->registry, call->client->user, name,
				    &call->session, call->refusal))
			return REFUSED;
	}

	struct account *account = call->client->peer.account;

	if ((command->changes_rules && quota_check(account, RESOURCE_RULE_CHANGES, 1)) ||
	    (command->is_queued && quota_charge(&call->client->job, account, RESOURCE_JOBS, 1)))
		return -EDQUOT;
	return make_journal_room(call, command->journal_need) ? REFUSED : command->run(call);
}
