/* The job that has the consumer open a session's unopened kernel counters. */
#pragma once

#include "sessiond/control/client.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/session.h"

int open_job_submit(struct daemon *daemon, const struct session *session, struct client *client);
