/* The job that brings the tracers of a session's kernel channels in line with the triggers. */
#pragma once

#include "sessiond/control/client.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/session.h"

/* Does nothing for a session that has no tracer and needs none. */
int trace_job_submit(struct daemon *daemon, const struct session *session, struct client *client);
