/* The job that has the consumer open a session's unopened kernel counters. */
#pragma once

#include "sessiond/model/session.h"
#include "sessiond/service/client.h"
#include "sessiond/service/daemon.h"

int open_job_submit(struct daemon *daemon, const struct session *session, struct client *client);
