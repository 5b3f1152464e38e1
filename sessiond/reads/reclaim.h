/*
 * The last step of a read: having the consumer give back the room in the sources that were read.
 * model/rotation.h decides what can go. The journal gets what that had counted first.
 */
#pragma once

#include "sessiond/queue/queue.h"
#include "sessiond/reads/request.h"

/* Calls job_done(), now or once the consumer has answered. */
void reclaim_and_finish(struct job *job, struct journal *journal, const readings_t *readings,
			bool has_cleared);
