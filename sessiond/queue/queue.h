/*
 * A job is work on a session's sources that has to wait for the consumer, such as a read. A
 * session's jobs run one at a time, from its queue. That is what makes a death one step: a group is
 * retired either wholly before a snapshot or wholly after.
 *
 * An ordinary user's sessions share one queue, so each user has at most one job with the consumer,
 * and its workers serve the users in turn.
 *
 * The model goes on changing while a job waits, so a job keeps IDs and looks them up again.
 */
#pragma once

#include "sessiond/consumer/held-fds.h"
#include "sessiond/queue/reply.h"

struct job_queues {
	struct registry *registry;
	struct consumer_link *consumer;
	struct held_fds *held;
	struct cds_list_head all; /* empty while there is no job */
};

/* The first member of each kind of job. */
struct job {
	/* Has to lead to job_done(), now or later. */
	void (*start)(struct job *job);

	/* Optional. A job with no reply is dropped if one of its kind waits that does its work. */
	bool (*is_covered_by)(const struct job *job, const struct job *other);

	struct pending_reply *reply; /* is held until the job is done; may be NULL */
	bool only_retires;           /* which tells the journal by itself what it changed */

	unsigned int holds; /* each takes one more job_done() */

	/* job_submit() sets the rest. */
	struct job_queues *queues;
	uint64_t session_id;
	struct queue *queue;
	struct cds_list_head link;
};

/* Queues a copy of the @size bytes that begin with @draft. */
int job_submit(struct job_queues *queues, const struct session *session, const struct job *draft,
	       size_t size);

/* NULL once it has been destroyed. */
struct session *job_session(const struct job *job);

/* Frees it, and starts the next. */
void job_done(struct job *job);
