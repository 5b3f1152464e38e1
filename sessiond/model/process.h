/*
 * A process is a running application that the daemon knows of, from its first attach until it dies
 * or attaches as a new program.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <urcu/list.h>

#include "rules/field.h"
#include "sessiond/model/program.h"

struct process {
	uint64_t id;

	/* The PID is 0 outside the daemon's PID namespace; then the token tells processes apart. */
	pid_t pid;
	uint64_t token;

	struct cds_list_head link;
	struct program *program;
	ARRAY(struct program *) additions; /* with the sites that it has defined since */
	char name[CONTEXT_PROCNAME_SIZE + 1];
	struct cds_list_head groups; /* its per-PID ones, and its gauge groups */
	uint64_t placed_at;          /* the registry's last ID when its scopes were last found */
	uint64_t cgroup_id;          /* that it was in then; or 0 */
	uint64_t frozen_at; /* the registry's last ID when it called tally_freeze(); or 0 */
	struct gauge_feeds gauges;
	struct receipt receipt;
	struct receipt descriptor_receipt;
	struct receipt journal_receipt;
	bool has_one_user; /* and is known never to have had another */
	int pidfd;         /* its own; or -1 */
	void *watch;       /* the reaper's */
};

/* The one with that PID, which may be an earlier program, or an earlier holder of the PID. */
struct process *process_find(const struct registry *registry, pid_t pid, uint64_t token);

int process_create(struct program *program, pid_t pid, uint64_t token, struct process **out);

/* After a dlopen(), a dlclose() or a change of UID. */
void process_set_program(struct process *process, struct program *program);

/* For sites that it has besides its program's, until it next has that set. 0 or -ENOMEM. */
int process_add_program(struct process *process, struct program *program);

void process_set_name(struct process *process, const void *name, size_t length);

/* Its groups end, and stay first in their channels until they have been read one last time. */
void process_free(struct process *process);
int process_compare(const void *left, const void *right);

/* Also once it is dead and reaped. 0 before Linux 6.15. */
uint64_t process_cgroup_id(const struct process *process);

/* What /proc/PID/stat says. */
struct process_status {
	pid_t pid;
	pid_t parent;
	pid_t session;
	uint64_t started_at;
	bool is_zombie;
};

/* False if the process is gone or hidden. */
bool process_read_status(pid_t pid, struct process_status *status);

/*
 * A PID names one process only together with the time of its start. This gives that in clock ticks
 * since boot, or 0 if the process is gone or hidden.
 */
uint64_t process_start_time(uint32_t pid);

/* Whether @pid is known to be another process's than that which began at @started_at. */
bool pid_is_reused(uint32_t pid, uint64_t started_at);

/* The PID of @tree's master as the daemon sees it, given a member's; 0 if it is gone or hidden. */
pid_t process_find_master(uint64_t tree, pid_t member);
