/*
 * The tasks that a trigger is limited to. For a cgroup the kernel knows them. For a process, each
 * task has a mark, which goes with it and so cannot be taken for that of a later one with its PID:
 * one walk marks those that exist, and two programs follow forks and execs from then on.
 */
#pragma once

#include "consumerd/emit/emitter.h"
#include "consumerd/tracer/links.h"

struct scope {
	uint64_t trigger;
	uint64_t serial; /* tells it from one that a killed consumer made for that trigger */
	bool is_cgroup;
	int map;
	bool is_wanted;
};

/* Zero is empty. */
struct scopes {
	struct scope *items;
	size_t count;
};

struct scope *scopes_find(const struct scopes *scopes, uint64_t trigger);

/* Takes the map, even if it fails. */
int scopes_add(struct scopes *scopes, struct scope scope);

/* Closes those that are not wanted. */
void scopes_retire(struct scopes *scopes);
void scopes_release(struct scopes *scopes);

/* What the links of a trigger's scope have as their hook. */
uint64_t scope_hook(uint64_t trigger);

/* Gives its map, or -errno. Adds the links that it takes to @links, not yet as wanted. */
int scope_open(const struct workshop *shop, const Tracer__Scope *scope, struct links *links);

/* Goes to @fails unless the current task is in @scope. None is in NULL. */
void emit_scope_check(struct code *code, const struct scope *scope, label_t fails);
