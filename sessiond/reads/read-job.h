/* The job that reads sources. Whatever else it is for, it retires those that have ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sessiond/control/client.h"
#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/session.h"

enum read_purpose {
	READ_TO_RETIRE,
	READ_TO_CHECK, /* thresholds, which the next two check as well */
	READ_TO_CLEAR, /* replies to its client */
	READ_TO_SHOW,  /* replies to its client with a snapshot */
};

struct read_order {
	enum read_purpose purpose;
	uint64_t channel_id; /* 0 for all */
	uint64_t group_id;   /* 0 for all */
	bool omit_keys;
	bool omit_values;
	bool totals; /* only the sum over groups and CPUs is wanted */
	bool reset;
};

int read_job_submit(struct daemon *daemon, const struct session *session,
		    const struct read_order *order, struct client *client);
