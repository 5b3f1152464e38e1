/*
 * The scope of a user rule is the process, with its descendants, or the cgroup that it is limited
 * to. Which scopes a process lies in is part of its program's identity, so a rule is simply not in
 * the plan of a process outside, and costs that nothing.
 *
 * /proc is asked when a process attaches, as each new one does and all do after a change of rules,
 * and when a scope is new. The task log, if there is one, has the forebears that /proc has lost.
 * The kernel's own rules have their scopes in BPF and in perf instead.
 */
#pragma once

#include "sessiond/model/process.h"
#include "sessiond/model/trigger.h"

struct scope_ids {
	ARRAY(uint64_t);
};

/*
 * Finds the name that /proc has for the cgroup of a new trigger, or of its process. 0, REFUSED or
 * -ENOMEM.
 */
int scope_resolve(struct trigger *trigger, bool may_refuse, struct refusal *refusal);

/* That of process @pid, as /proc spells it. NULL if it cannot be told. */
const char *scope_find_cgroup(pid_t pid, struct arena *arena);

/* True also for a rule that has no scope. */
bool scope_has_program(const struct trigger *trigger, const struct program *program);

/*
 * Gives the scopes of process @pid, of @uid, in ascending order. A process stays in those of its
 * @former program, which may be NULL, when its ancestors have gone. One that has itself gone, and
 * @has_missed_events, may have been in any. 0 or -ENOMEM.
 */
int scopes_find(const struct registry *registry, pid_t pid, uid_t uid, const struct program *former,
		bool has_missed_events, struct scope_ids *ids);

bool trigger_has_user_scope(const struct trigger *trigger);

/* Whether @program's processes are left out, but may lie in the rule's scope. */
bool scope_is_in_doubt(const struct trigger *trigger, const struct program *program);
