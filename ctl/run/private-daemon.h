/*
 * `tallyctl run` starts a daemon of its own in a temporary directory, so it needs no set-up. That
 * daemon stops and cleans up when this process ends, however that happens.
 */
#pragma once

#include "base/scoped.h"

struct private_daemon;

/* Makes its directory, and points TALLY_RUNDIR and a tag at it for later children too. */
int private_daemon_prepare(struct private_daemon **out);

/* Returns once it serves. */
int private_daemon_start(struct private_daemon *daemon);

/* Returns once the daemon and its directory are gone. */
void private_daemon_free(struct private_daemon *daemon);
DEFINE_AUTO(private_daemon, private_daemon_free)
