/*
 * This serves the control socket, where tallyctl and libtally-ctl send their requests
 * (control.proto). It finds each request's command in a table, makes the checks that commands
 * share, and runs it. Every request gets exactly one reply, at once or after a job.
 */
#pragma once

#include "sessiond/control/command.h"

/* Takes @fd, a listening socket; or passes on the -errno in its place. */
int control_start(struct control *control, int fd, struct scheduler *scheduler);
