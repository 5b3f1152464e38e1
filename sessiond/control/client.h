/* A connection on the control socket. Every request gets exactly one reply, now or after a job. */
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "proto/control.pb-c.h"
#include "sessiond/model/refusal.h"
#include "sessiond/model/user.h"
#include "sessiond/persistence/journal.h"
#include "sessiond/queue/unsent-reset.h"
#include "sessiond/sockets/listener.h"

struct daemon;

struct client {
	struct peer peer;
	struct user user;
	uint64_t request_id;
	struct receipt job; /* while its request is queued */
	enum journal_need journal_need;
	struct cds_list_head journal_link;
	struct unsent_reset reset;

	const Rpc__Subscribe *subscription;
	struct arena subscription_arena;
	struct receipt subscription_receipt;
	struct cds_list_head subscriber_link; /* in its account, while it has a subscription */

	/* While it is too far behind: how many it has missed, and the latest, which it will still
	 * get. */
	uint64_t missed_notifications;
	Rpc__Notification *latest;
	struct arena latest_arena;
};

extern const struct service client_service;

/* With NULL, a bare success. Returns 0, or -EDQUOT for a reply that there is no room for. */
int client_reply(struct client *client, Rpc__Reply *reply);

/* @err is REFUSED or -errno. */
void client_refuse(struct client *client, int err, const struct refusal *refusal);

/*
 * While it is held, a client stays in memory and its reply stays here. The last release has the
 * journal written first, so it must not come in the middle of a change.
 */
void client_hold(struct client *client);
void client_release(struct client *client);
bool client_has_gone(const struct client *client);

/* For the journal: lets the reply go, or takes it back if the journal at @path gave @err. */
void client_proceed(struct client *client, int err, const char *path);

/* In place of any earlier subscription. */
int client_subscribe(struct client *client, const Rpc__Subscribe *subscription);

/* To the subscribers who can see a trigger in @realm. */
void clients_notify(struct daemon *daemon, realm_t realm, Rpc__Notification *notification);
