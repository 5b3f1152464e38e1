/*
 * Whatever reads a session's sources goes through that session's queue, one job at a time. That is
 * what makes a death one step: a group is retired either wholly before a snapshot or wholly after.
 *
 * An ordinary user's sessions share one queue, so each user has at most one job with the consumer,
 * and its workers serve the users in turn.
 *
 * The model goes on changing while a job waits, so a job keeps IDs and looks them up again.
 */
#pragma once

#include <stdint.h>
#include <urcu/list.h>

#include "sessiond/control/client.h"
#include "sessiond/lifecycle/daemon.h"

/* The first member of a malloc'd job. */
struct job {
	/* Has to lead to job_done(), now or later. */
	void (*start)(struct job *job);

	struct daemon *daemon;
	uint64_t session_id;
	struct client *client; /* gets no reply until the job is done; may be NULL */
	bool only_retires;     /* which tells the journal by itself what it changed */

	struct queue *queue;
	struct cds_list_head link;
};

/* Takes @job, even if it fails. */
int job_submit(struct job *job);

/* Frees it, and starts the next. */
void job_done(struct job *job);

/* Whether a job that @is_same accepts is waiting, and so will see all that has happened so far. */
bool job_is_waiting(const struct job *job, bool (*is_same)(const struct job *, const struct job *));
