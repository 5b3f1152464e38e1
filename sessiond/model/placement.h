/*
 * Keeps attached processes in the programs of their scopes (scope.h). Nothing tells the daemon of a
 * move to another cgroup, so it checks now and then, and as a process ends. Such a move, or an
 * orphan of unknown descent, makes the rule's series partial.
 */
#pragma once

#include "sessiond/model/process.h"

/* Moves attached processes to the programs of their scopes. The second, if the scopes are new. */
void scopes_place_all(struct registry *registry);
void scopes_review(struct registry *registry);

/*
 * Marks what may be miscounted for @program, which @process is about to get. That is NULL if new.
 */
void scopes_note_placing(struct process *process, const struct program *program);

/* For a process that attaches again, before its scopes are found. */
void scopes_note_return(struct process *process);

/* Whether a rule for some cgroup counts events that @program has. */
bool scopes_watch_program(const struct program *program);

/* The last check of a process that has died. */
void scopes_note_death(struct process *process);

struct scope_check {
	uint64_t next_process; /* the ID at which the last check ran out of time */

	/* A process of @uid has to attach again. */
	void (*moved)(struct scope_check *check, uid_t uid);
};

/* Whether a user rule is counting a cgroup. */
bool scopes_need_checks(const struct registry *registry);

/* Finds the processes that have moved, for so much CPU time at most, and marks what is in doubt. */
void scopes_check(struct registry *registry, struct scope_check *check, uint64_t nanoseconds);
