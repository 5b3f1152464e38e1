/* Running the actions of triggers whose condition is not an event rule. */
#pragma once

#include <stdint.h>

#include "sessiond/control/client.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/process.h"
#include "sessiond/model/trigger.h"

struct occurrence {
	enum condition_type type;
	const struct session *session;
	const struct process *process;
	struct client *client; /* who caused it, and waits for its effects; or NULL */
};

/* For a start, a stop or an exit. */
void firing_fire_all(struct daemon *daemon, const struct occurrence *occurrence);

/* No action adds or removes a session, channel or trigger, so a caller may be walking those. */
void firing_fire(struct daemon *daemon, struct trigger *trigger,
		 const struct occurrence *occurrence);
