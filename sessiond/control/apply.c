/* Applying a configuration: first all that has to be waited for, then one transaction. */
#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "proto/message.h"
#include "sessiond/control/command.h"
#include "sessiond/kernel-sources/probe.h"
#include "sessiond/messages/session.h"
#include "sessiond/messages/trigger.h"
#include "sessiond/model/name.h"
#include "sessiond/model/quota.h"
#include "sessiond/model/transaction.h"
#include "sessiond/rules/rules.h"

/* Each object that a user has is compared with every one. */
#define MOST_ORIGINS 4096

/* An item is looked for among all the others, so the time is checked for each. */
#define MATCHES_PER_ITEM 1000

struct application {
	struct daemon *daemon;
	struct client *client;
	const Rpc__Apply *request;
	struct trigger **triggers; /* by item, until the transaction takes them */
	size_t current;            /* the item that a refusal is about */
	struct refusal refusal;
	struct arena arena;
};

static int put_channel(struct transaction *transaction, const char *origin,
		       const Rpc__AddChannel *wire, struct refusal *refusal)
{
	struct channel_config config;

	if (!wire->channel)
		return refuse(refusal, REFUSAL_INVALID, "the item describes no channel");
	if (name_check("channel", wire->channel->name, refusal) ||
	    wire_parse_channel(wire->channel, &config, refusal))
		return REFUSED;
	return transaction_put_channel(transaction, origin, wire->session, wire->channel->name,
				       &config, refusal);
}

static int put_item(struct application *application, struct transaction *transaction)
{
	const Rpc__Item *item = application->request->items[application->current];
	struct refusal *refusal = &application->refusal;

	if (item->origin >= application->request->n_origins)
		return refuse(refusal, REFUSAL_INVALID, "the item has no origin");

	const char *origin = application->request->origins[item->origin];

	if (strlen(origin) > LIMIT_ORIGIN_LENGTH)
		return refuse(refusal, REFUSAL_LIMIT, "the origin is over the limit of %d bytes",
			      LIMIT_ORIGIN_LENGTH);
	switch (item->body_case) {
	case RPC__ITEM__BODY_SESSION:
		if (name_check("session", item->session->name, refusal))
			return REFUSED;
		return transaction_put_session(transaction, origin, item->session->name,
					       item->session->started, refusal);
	case RPC__ITEM__BODY_CHANNEL:
		return put_channel(transaction, origin, item->channel, refusal);
	case RPC__ITEM__BODY_TRIGGER:
		return transaction_put_trigger(transaction, origin,
					       TAKE(application->triggers[application->current]),
					       refusal);
	default:
		return refuse(refusal, REFUSAL_UNSUPPORTED,
			      "this daemon (Tally " TALLY_RELEASE ") knows no such kind of item");
	}
}

static void describe(Rpc__Change *wire, const struct change *change)
{
	const struct channel *channel = change->object;

	wire->type = change->type == CHANGE_NONE ? RPC__CHANGE_TYPE__CHANGE_TYPE_TAKEN_OVER
						 : (Rpc__ChangeType)change->type;
	wire->former_origin = wire_string(change->former_origin ?: "");
	wire->object = (Rpc__ChangeObject)change->object_type;
	if (change->object_type == OBJECT_SESSION) {
		wire->name = ((const struct session *)change->object)->name;
	} else if (change->object_type == OBJECT_TRIGGER) {
		wire->name = wire_string(((const struct trigger *)change->object)->name);
	} else {
		wire->name = channel->name;
		wire->session = channel->session->name;
		wire->channel_type = (Rpc__ChannelType)channel->config.type;
	}
}

/* The client is held, so this goes out only once the changes have taken effect. */
static int reply_with_changes(struct application *application,
			      const struct transaction *transaction)
{
	Rpc__Changes list = RPC__CHANGES__INIT;
	Rpc__Reply reply = RPC__REPLY__INIT;

	list.changes = wire_new_list(&application->arena, &rpc__change__descriptor,
				     transaction->changes.count);
	if (!list.changes)
		return -ENOMEM;
	array_for_each (change, &transaction->changes)
		if (change->type != CHANGE_NONE || change->former_origin)
			describe(list.changes[list.n_changes++], change);
	reply.body_case = RPC__REPLY__BODY_CHANGES;
	reply.changes = &list;
	return client_reply(application->client, &reply);
}

static void take_effect(const struct application *application, struct transaction *transaction)
{
	struct daemon *daemon = application->daemon;
	bool changed = false;

	transaction_commit(transaction);
	array_for_each (change, &transaction->changes)
		changed |= change->type != CHANGE_NONE;
	if (changed)
		rules_changed(daemon, transaction->user.realm, application->client);
	array_for_each (change, &transaction->changes) {
		if (change->type == CHANGE_STARTED || change->type == CHANGE_STOPPED)
			rules_set_started(daemon, change->object, change->type == CHANGE_STARTED,
					  application->client);
		else if (change->type == CHANGE_REMOVED && change->object_type == OBJECT_SESSION)
			rules_destroy_session(daemon, change->object, application->client);
	}
}

static int transact(struct application *application)
{
	const Rpc__Apply *request = application->request;
	struct allowance allowance = allowance_begin(application->client->peer.account);
	struct transaction transaction;
	int err = 0;

	transaction_begin(&transaction, &application->daemon->registry, application->client->user,
			  request->origins, request->n_origins);
	for (size_t i = 0; !err && i < request->n_items; i++) {
		application->current = i;
		err = allowance_spend(&allowance, MATCHES_PER_ITEM);
		if (!err)
			err = put_item(application, &transaction);
	}
	if (!err)
		err = transaction_complete(&transaction);
	if (!err)
		err = reply_with_changes(application, &transaction);
	if (err || request->dry_run)
		transaction_roll_back(&transaction);
	else
		take_effect(application, &transaction);
	transaction_end(&transaction);
	return err;
}

static void finish(struct application *application, int err)
{
	struct refusal placed = application->refusal;

	if (err == REFUSED && *application->request->items[application->current]->where)
		refusal_set(&placed, placed.reason, "%.500s: %.1500s",
			    application->request->items[application->current]->where,
			    application->refusal.message);
	if (err)
		client_refuse(application->client, err, &placed);
	for (size_t i = 0; application->triggers && i < application->request->n_items; i++)
		if (application->triggers[i])
			trigger_free(application->triggers[i]);
	client_release(application->client);
	arena_release(&application->arena);
	free(application);
}

/*
 * One that is there already is left alone, even if its process, file or cgroup has gone. Should it
 * be removed before the transaction, it comes back untried, as after a restart.
 */
static bool needs_probe(const struct registry *registry, const struct trigger *trigger)
{
	if (!trigger_has_kernel_rule(trigger))
		return false;

	const struct trigger *old = trigger_find(registry, trigger->owner.realm, trigger->name);

	return !old || !triggers_are_alike(old, trigger);
}

static void on_probed(void *context, const Consumer__Reply *reply);

/* Checks the triggers from the current item on, and pauses at one for the kernel. */
static void go_on(struct application *application)
{
	const Rpc__Apply *request = application->request;

	for (; application->current < request->n_items; application->current++) {
		const Rpc__Item *item = request->items[application->current];
		struct trigger **trigger = &application->triggers[application->current];

		if (item->body_case != RPC__ITEM__BODY_TRIGGER)
			continue;

		int err = name_check("trigger", item->trigger->name, &application->refusal);

		if (!err)
			err = wire_parse_trigger(item->trigger, application->client->user, trigger,
						 &application->refusal);
		if (err) {
			finish(application, err);
			return;
		}
		if (needs_probe(&application->daemon->registry, *trigger)) {
			probe_trigger(application->daemon, *trigger, on_probed, application);
			return;
		}
	}
	finish(application, transact(application));
}

static void on_probed(void *context, const Consumer__Reply *reply)
{
	struct application *application = context;

	if (probe_verdict(reply, &application->refusal)) {
		finish(application, REFUSED);
		return;
	}
	application->current++;
	go_on(application);
}

int command_apply(const struct command_call *call)
{
	if (call->request->apply->n_origins > MOST_ORIGINS)
		return refuse(call->refusal, REFUSAL_LIMIT,
			      "the configuration comes from more than %d files, which is the limit",
			      MOST_ORIGINS);

	struct application *application = calloc(1, sizeof(*application));

	if (!application)
		return -ENOMEM;
	application->daemon = call->daemon;
	application->client = call->client;
	application->request = wire_copy(&application->arena, &call->request->apply->base);
	if (!application->request) {
		arena_release(&application->arena);
		free(application);
		return -ENOMEM;
	}
	application->triggers =
		arena_new(&application->arena, struct trigger *, application->request->n_items);
	client_hold(call->client);
	if (application->triggers)
		go_on(application);
	else
		finish(application, -ENOMEM);
	return 0;
}
