/*
 * Sends a read's samples to its client, as a snapshot. A large one is put together in the
 * background, and its job is held until then.
 */
#pragma once

#include "sessiond/queue/queue.h"
#include "sessiond/reads/snapshot.h"

struct snapshot_order {
	const struct session *session;
	const struct sample *samples;
	size_t count;
	struct snapshot_options options;
	bool resets; /* so whether it can be sent has to be known at once */
};

/* 0, REFUSED or -errno. The samples are not needed afterwards. */
int send_snapshot(struct job *job, const struct snapshot_order *order, struct refusal *refusal);
