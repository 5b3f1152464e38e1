/*
 * A scope is the tasks that a trigger is limited to. cgroup.h has those of a cgroup. For a
 * process, each task has a mark, which goes with it and so cannot be taken for that of a later one
 * with its PID: one walk marks those that exist, and two programs follow forks and execs from then
 * on.
 */
#pragma once

#include "consumerd/tracer/links.h"

/* Takes the map, even if it fails. */
int scopes_add(struct scopes *scopes, struct scope scope);

/*
 * Finds the side map with @key, or adds an array of zeros, and marks it as wanted. NULL with the
 * fault.
 */
const struct scope *side_map_want(struct scopes *scopes, const struct emit_env *env, uint64_t key,
				  const char *name, uint32_t value_size, uint32_t count);

/* Closes those that are not wanted. */
void scopes_retire(struct scopes *scopes);
void scopes_release(struct scopes *scopes);

/* What the links of a trigger's scope have as their hook. */
uint64_t scope_hook(uint64_t trigger);

/* The link by which @visitor is run for every task, or -errno. */
int task_walk_open(const struct emit_env *env, struct program *visitor);

/* 1 if the visitor wrote anything, 0 if not, or -errno. */
int task_walk_run(int link);

/* Gives its map, or -errno. Adds the links that it takes to @links, not yet as wanted. */
int process_scope_open(const struct emit_env *env, const Tracer__Scope *scope, struct links *links);
