/*
 * `tallyctl run` starts a daemon of its own in a temporary directory, so it needs no set-up. That
 * daemon stops and cleans up when this process ends, however that happens.
 */
#pragma once

#include "base/scoped.h"
#include "ctl/client/client.h"

struct private_daemon;

/* Makes its directory. */
int private_daemon_prepare(struct private_daemon **out);

/* Has the later children of this process attach to it, in place of the daemon that they would. */
int private_daemon_take_user_events(const struct private_daemon *daemon);

/* Returns once it serves, and @client is connected to it; see client_open_trusting(). */
int private_daemon_start(struct private_daemon *daemon, bool is_trusting, struct client **client);

/* Returns once the daemon and its directory are gone. */
void private_daemon_free(struct private_daemon *daemon);
DEFINE_AUTO(private_daemon, private_daemon_free)
