/*
 * A gauge is a sum that rises when work begins and falls when it ends, so it is only right if it
 * sees both. This file deals with the two ways in which it can fail to.
 *
 * A process can die with work in hand. So where one program both raises and lowers a gauge, each of
 * its processes counts that in a gauge group: a segment of its own, which readers see as part of
 * its ordinary group, the host. What is left above 0 there when the process is killed is dropped.
 *
 * Counting can begin in mid-flight. So each process has a list of the gauges that its plan feeds.
 * When that differs from what the rules call for, the process has run without them. The gauge is
 * then partial, until a clear finds that nothing in flight depends on what it got wrong.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sessiond/model/cells.h"

struct channel;
struct group;
struct key;
struct plan;
struct process;
struct program_plan;
struct reading;
struct sample;

/* What a process's library says of the time before an attach. */
struct gauge_history {
	uint64_t digest; /* gauges_digest() of the plan that it has; or 0 */
	bool ran_without_plan;
};

/*
 * Lists in @packed the gauges that a program's merged plan feeds. If it @can_split, the steps of
 * those that it both raises and lowers move to further segments, after all the ordinary ones.
 */
int gauges_plan(struct plan *plan, struct program_plan *packed, bool can_split);

/* Marks the gauges of a kernel channel whose rules do not see their processes from the start. */
void gauges_plan_kernel(const struct plan *plan, struct channel *channel);

/* Marks all the gauges of a channel whose values a restart did not find. */
void gauges_note_loss(struct channel *channel);

/* Never 0. */
uint64_t gauges_digest(const struct program_plan *plan);

/*
 * These two mark what an attaching process has missed: the first by the program that it was, and
 * the second by the one that it is. That program's plan has to be current. The second also records
 * what the process will feed, in its gauge groups if @is_apart; 0 or -ENOMEM.
 */
void gauges_note_changes(struct process *process);
int gauges_note_attach(struct process *process, struct gauge_history history, bool is_apart);

/* Without room for a gauge group, nothing shows whether a process has died with work in hand. */
void gauges_note_death(struct process *process);

/* Decides which of the channel's gauges are partial. The plans of its realm have to be current. */
void gauges_review(struct channel *channel);

/*
 * Follows that review, with all the groups. A gauge below 0 shows that another process has ended
 * work which was dropped with a killed one, and is partial too. 0 or -ENOMEM.
 */
int gauges_find_debts(const struct sample *sample);

/* Why the key is partial, as of that review, and what to do; or NULL. */
const char *gauge_note(const struct channel *channel, const struct key *key);

/* Zeroes the partial gauges that a clear can put right, in the sample and in the shared group. */
void gauges_clear(struct sample *sample);

/* The gauge group of @process beside @host; or @host, unless it @may_have one and there is room. */
struct group *gauge_group_get(struct group *host, struct process *process, bool may_have,
			      bool *created);

/* Takes from the normal @values of a gauge group's last reading what died with its process. */
void gauge_group_settle(const struct reading *reading, cells_t *values);

/* NULL for an ordinary group, and if the host is gone. */
struct group *gauge_group_host(const struct group *group);
