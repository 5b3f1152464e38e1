/*
 * A process that exits while this daemon is dead has one last chance to say what it missed. The
 * consumer keeps the report socket listening, so that waits in its backlog for the next daemon.
 * Keeping the attach socket instead would make every new process wait for a reply.
 */
#pragma once

#include "sessiond/lifecycle/daemon.h"

/* Before the bundles are settled. Under systemd, which keeps the attach socket, it does nothing. */
int late_reports_start(struct daemon *daemon);

/* Gives a new consumer the socket to keep. */
void late_reports_refill(struct daemon *daemon);

void late_reports_stop(struct daemon *daemon);
