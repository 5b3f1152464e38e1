#include "sessiond/control/client.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/scoped.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"
#include "sessiond/control/command.h"
#include "sessiond/lifecycle/daemon.h"

/* Beyond what its socket holds. A subscriber that falls further behind is told what it missed. */
#define NOTIFICATION_BACKLOG_BYTES ((size_t)256 * 1024)

static const Rpc__Status statuses[] = {
	[REFUSAL_MALFORMED] = RPC__STATUS__STATUS_MALFORMED,
	[REFUSAL_UNSUPPORTED] = RPC__STATUS__STATUS_UNSUPPORTED,
	[REFUSAL_INVALID] = RPC__STATUS__STATUS_INVALID,
	[REFUSAL_NO_SESSION] = RPC__STATUS__STATUS_NO_SESSION,
	[REFUSAL_NO_CHANNEL] = RPC__STATUS__STATUS_NO_CHANNEL,
	[REFUSAL_NO_GROUP] = RPC__STATUS__STATUS_NO_GROUP,
	[REFUSAL_NO_TRIGGER] = RPC__STATUS__STATUS_NO_TRIGGER,
	[REFUSAL_EXISTS] = RPC__STATUS__STATUS_EXISTS,
	[REFUSAL_PERMISSION] = RPC__STATUS__STATUS_PERMISSION,
	[REFUSAL_LIMIT] = RPC__STATUS__STATUS_LIMIT,
	[REFUSAL_BUSY] = RPC__STATUS__STATUS_BUSY,
	[REFUSAL_VERSION] = RPC__STATUS__STATUS_VERSION,
	[REFUSAL_STOPPED] = RPC__STATUS__STATUS_STOPPED,
	[REFUSAL_UNCOUNTABLE] = RPC__STATUS__STATUS_UNCOUNTABLE,
	[REFUSAL_SYSTEM] = RPC__STATUS__STATUS_SYSTEM,
	[REFUSAL_LIBELF_VERSION] = RPC__STATUS__STATUS_LIBELF_VERSION,
	[REFUSAL_CATALOGUE] = RPC__STATUS__STATUS_CATALOGUE,
	[REFUSAL_UNKNOWN_EVENT] = RPC__STATUS__STATUS_UNKNOWN_EVENT,
};

int client_reply(struct client *client, Rpc__Reply *reply)
{
	Rpc__Reply success = RPC__REPLY__INIT;

	if (!reply)
		reply = &success;
	reply->id = client->request_id;

	int err = connection_check_room(&client->peer.connection, &reply->base);

	if (!err)
		connection_send(&client->peer.connection, &reply->base, NULL);
	return err;
}

void client_refuse(struct client *client, int err, const struct refusal *refusal)
{
	Rpc__Reply reply = RPC__REPLY__INIT;
	struct refusal failure;

	client->journal_need = NEED_NO_JOURNAL;
	if (err == -EDQUOT && quotas_explain(client->peer.account->quotas, &failure)) {
		refusal = &failure;
	} else if (err < 0) {
		refusal_set(&failure, REFUSAL_SYSTEM, "the daemon failed: %s", strerror(-err));
		refusal = &failure;
	}
	reply.status = statuses[refusal->reason];
	reply.message = wire_string(refusal->message);
	client_reply(client, &reply);
}

void client_hold(struct client *client)
{
	connection_hold(&client->peer.connection);
}

void client_release(struct client *client)
{
	if (client->peer.connection.holds > 1)
		connection_release(&client->peer.connection);
	else
		journal_await(client->peer.listener->owner, client);
}

/* What a client that hangs up has not read is its own loss, like what it reads and drops. */
static void end_reset(struct client *client)
{
	struct daemon *daemon = client->peer.listener->owner;

	unsent_reset_end(&client->reset, &daemon->registry,
			 daemon->stopping && client->peer.connection.lost_output);
}

void client_proceed(struct client *client, int err, const char *path)
{
	struct refusal refusal;

	if (err) {
		refusal_set(
			&refusal, REFUSAL_SYSTEM,
			"the change is in effect, but a restart may undo it, because the journal "
			"%.1500s cannot be written: %s",
			path, strerror(-err));
		connection_retract(&client->peer.connection);
		client_refuse(client, REFUSED, &refusal);
	}
	connection_release(&client->peer.connection);
	if (client->peer.connection.holds)
		return;
	quota_refund(&client->job);
	if (!client->peer.connection.output_size)
		end_reset(client);
}

bool client_has_gone(const struct client *client)
{
	return connection_is_abandoned(&client->peer.connection);
}

static void unsubscribe(struct client *client)
{
	if (TAKE(client->subscription))
		cds_list_del(&client->subscriber_link);
	arena_release(&client->subscription_arena);
	quota_refund(&client->subscription_receipt);
}

int client_subscribe(struct client *client, const Rpc__Subscribe *subscription)
{
	struct account *account = client->peer.account;
	AUTO_ARENA arena = { 0 };
	const Rpc__Subscribe *copy = wire_copy(&arena, &subscription->base);
	int err = copy ? quota_check(account, RESOURCE_BUFFER_MEMORY, arena_size(&arena)) : -ENOMEM;

	if (err)
		return err;
	unsubscribe(client);
	quota_force(&client->subscription_receipt, account, RESOURCE_BUFFER_MEMORY,
		    arena_size(&arena));
	client->subscription_arena.block = TAKE(arena.block);
	client->subscription = copy;
	cds_list_add_tail(&client->subscriber_link, &account->subscribers);
	return 0;
}

static bool wants(const struct client *client, const char *trigger)
{
	const Rpc__Subscribe *subscription = client->subscription;

	for (size_t i = 0; i < subscription->n_triggers; i++)
		if (strcmp(subscription->triggers[i], trigger) == 0)
			return true;
	return !subscription->n_triggers;
}

static void send_notification(struct client *client, Rpc__Notification *notification)
{
	Rpc__Reply reply = RPC__REPLY__INIT;

	reply.body_case = RPC__REPLY__BODY_NOTIFICATION;
	reply.notification = notification;
	notification->missed = client->missed_notifications;
	client->missed_notifications = 0;
	connection_send(&client->peer.connection, &reply.base, NULL);
}

static bool is_too_far_behind(const struct client *client)
{
	const struct connection *connection = &client->peer.connection;
	const struct account *account = client->peer.account;

	return connection->output_size > NOTIFICATION_BACKLOG_BYTES ||
	       (connection->output_size && account->used[RESOURCE_BUFFER_MEMORY] >=
						   account_limit(account, RESOURCE_BUFFER_MEMORY));
}

static void notify(struct client *client, Rpc__Notification *notification)
{
	client->missed_notifications += TAKE(client->latest) != NULL;
	arena_release(&client->latest_arena);
	if (!is_too_far_behind(client)) {
		send_notification(client, notification);
		return;
	}
	client->latest = wire_copy(&client->latest_arena, &notification->base);
	client->missed_notifications += !client->latest;
}

static void on_drained(struct connection *connection)
{
	struct client *client = (struct client *)connection;

	end_reset(client);
	if (client->latest)
		send_notification(client, TAKE(client->latest));
}

static void notify_account(const struct account *account, Rpc__Notification *notification)
{
	struct client *client;

	cds_list_for_each_entry (client, &account->subscribers, subscriber_link)
		if (wants(client, notification->trigger))
			notify(client, notification);
}

void clients_notify(struct daemon *daemon, realm_t realm, Rpc__Notification *notification)
{
	struct quotas *quotas = &daemon->registry.quotas;
	const struct account *owner = account_get(quotas, realm);

	notify_account(&quotas->administrators, notification);
	if (owner && !account_is_administrators(owner))
		notify_account(owner, notification);
}

static struct account *identify(struct peer *peer)
{
	struct client *client = (struct client *)peer;
	struct daemon *daemon = peer->listener->owner;
	uid_t uid = peer->uid;
	bool administrator =
		uid == 0 || uid == geteuid() ||
		(daemon->has_admin_group && peer_is_in_group(&client->peer, daemon->admin_group));

	client->user = (struct user){ uid, administrator ? REALM_ADMINISTRATORS : uid };
	return account_get(&daemon->registry.quotas, client->user.realm);
}

/* For what is not about any one request. */
static void refuse_connection(struct client *client, const struct refusal *refusal)
{
	client->request_id = 0;
	client_refuse(client, REFUSED, refusal);
	connection_finish(&client->peer.connection);
}

static void on_frame(struct connection *connection, const uint8_t *message, size_t size)
{
	struct client *client = (struct client *)connection;
	struct daemon *daemon = client->peer.listener->owner;
	AUTO_ARENA arena = { 0 };
	struct refusal refusal;
	const Rpc__Request *request = wire_unpack(&arena, &rpc__request__descriptor, message, size);

	if (!request) {
		refusal_set(&refusal, REFUSAL_MALFORMED, "the frame does not hold a valid request");
		refuse_connection(client, &refusal);
		return;
	}
	client->request_id = request->id;
	client_hold(client);

	int err = command_run(&(struct command_call){
		.daemon = daemon,
		.client = client,
		.request = request,
		.arena = &arena,
		.refusal = &refusal,
	});

	if (err)
		client_refuse(client, err, &refusal);
	client_release(client);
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

static void on_closed(struct connection *connection)
{
	struct client *client = (struct client *)connection;

	end_reset(client);
	unsubscribe(client);
	arena_release(&client->latest_arena);
	peer_free(&client->peer);
}

static void turn_away(struct peer *peer)
{
	struct refusal refusal;

	quotas_explain(peer->account->quotas, &refusal);
	refusal.reason = REFUSAL_BUSY;
	refuse_connection((struct client *)peer, &refusal);
}

const struct service client_service = {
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
	.turn_away = turn_away,
};
