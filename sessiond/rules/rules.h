/*
 * The rules are the sessions, channels and triggers that users have set up. This makes a change to
 * them take effect, in applications and in the kernel.
 *
 * It also fires the triggers whose condition the daemon itself sees: a session that starts or
 * stops, a process that exits, a value that reaches a threshold, and the new matches of an event
 * rule that does more than count. Those can start and stop sessions in turn.
 */
#pragma once

#include "sessiond/kernel-sources/task-log.h"
#include "sessiond/model/placement.h"
#include "sessiond/plans/generation-file.h"
#include "sessiond/reads/read.h"

struct rules {
	struct registry *registry;
	struct reader *reader;
	struct generation_file *generations;

	uv_timer_t threshold_timer;
	struct scope_check scope_check;
	struct task_log_keeper task_log;
	unsigned int firing_depth;
	unsigned int caused_firings;
	bool defers_kernel_update; /* which plans every session, so once serves many starts */
};

/* It has @reader report its samples, for the thresholds. */
void rules_init(struct rules *rules, uv_loop_t *loop, struct reader *reader,
		struct generation_file *generations);

/*
 * Applications follow from their next event. Kernel counters take the consumer a moment, for which
 * @reply, which may be NULL, is held.
 */
void rules_changed(struct rules *rules, realm_t realm, struct pending_reply *reply);

/* Before a read that a client is shown, so that it has the marks of placement.h and frozen.h. */
void rules_check_scopes(struct rules *rules);

/* After a restart: opens, checks and retires whatever the last daemon would have. */
void rules_resume(struct rules *rules);

/* As rules_set_started(), for one of many. The kernel follows at the next rules_changed(). */
void rules_start_among_others(struct rules *rules, struct session *session,
			      struct pending_reply *reply);

/* Also fires the triggers that wait for it. Does nothing if the session is like that already. */
void rules_set_started(struct rules *rules, struct session *session, bool started,
		       struct pending_reply *reply);

/* Stops it first. */
void rules_destroy_session(struct rules *rules, struct session *session,
			   struct pending_reply *reply);

/* Fires the triggers that wait for it. */
void rules_note_exit(struct rules *rules, const struct process *process);

/* Removes the transient triggers and sessions of the connection with that ID. */
void rules_end_connection(struct rules *rules, uint64_t connection);
