/*
 * While any user rule has a scope, this has the consumer keep a task log (proto/task-log.h), and
 * maps that for the model. A consumer without the privileges refuses, and /proc then has to do.
 */
#pragma once

#include "sessiond/queue/queue.h"

struct held_replies {
	ARRAY(struct pending_reply *);
};

struct task_log_keeper {
	struct job_queues *queues;
	bool was_asked; /* since there last was no scope */
	bool is_waiting;
	struct held_replies replies;
};

/* After a restart, before scopes_review(): takes over the last daemon's log, if it is still there.
 */
void task_log_resume(struct task_log_keeper *keeper);

/* After scopes_review(). @reply, which may be NULL, is held until the consumer has answered. */
void task_log_update(struct task_log_keeper *keeper, struct pending_reply *reply);
