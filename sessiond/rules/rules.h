/* Making a change to sessions, channels or triggers take effect. */
#pragma once

#include <stdbool.h>

#include "sessiond/control/client.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/session.h"

/*
 * Applications follow from their next event. Kernel counters take the consumer a moment, for which
 * @client, which may be NULL, is kept waiting.
 */
void rules_changed(struct daemon *daemon, realm_t realm, struct client *client);
void rules_update_counters(struct daemon *daemon, struct client *client);

/* After a restart: opens, checks and retires whatever the last daemon would have. */
void rules_resume(struct daemon *daemon);

/* Also fires the triggers that wait for it. Does nothing if the session is like that already. */
void rules_set_started(struct daemon *daemon, struct session *session, bool started,
		       struct client *client);

/* Stops it first. */
void rules_destroy_session(struct daemon *daemon, struct session *session, struct client *client);
