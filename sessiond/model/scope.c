#include "sessiond/model/scope.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/digest.h"
#include "base/read-file.h"
#include "base/scoped.h"
#include "base/text.h"
#include "proto/task-log.h"
#include "sessiond/model/registry.h"

/* Only a chain that changes while it is read could be longer. */
#define MOST_ANCESTORS 1024

bool trigger_has_user_scope(const struct trigger *trigger)
{
	return trigger_has_rule(trigger, RULE_USER_TRACEPOINT) &&
	       rule_has_scope(&trigger->condition.rule);
}

/* Triggers with one scope have one ID, so that editing a rule moves no process. */
static uint64_t scope_id(const struct trigger *trigger)
{
	const struct rule *rule = &trigger->condition.rule;
	uint64_t id = digest_bytes(DIGEST_START, rule->scope_cgroup, strlen(rule->scope_cgroup));

	return digest_number(digest_number(id, rule->scope_pid), trigger->scope_started_at);
}

/* Stands among the scopes of a program whose processes may or may not lie in the trigger's. */
static uint64_t doubt_id(const struct trigger *trigger)
{
	return ~scope_id(trigger);
}

/* What follows @directory in @path, which is "" or begins with a slash; NULL if it is elsewhere. */
static const char *below(const char *path, const char *directory)
{
	size_t length = strlen(directory);

	while (length && directory[length - 1] == '/')
		length--;
	return strncmp(path, directory, length) == 0 && (!path[length] || path[length] == '/')
		       ? path + length
		       : NULL;
}

static bool is_threaded(const char *directory)
{
	char type[16];

	read_short_file(type, sizeof(type), "%s/cgroup.type", directory);
	return starts_with(type, "threaded");
}

int scope_resolve(struct trigger *trigger, bool may_refuse, struct refusal *refusal)
{
	const char *directory = trigger->condition.rule.scope_cgroup;

	if (!trigger_has_user_scope(trigger))
		return 0;
	if (!*directory) {
		trigger->cgroup_in_proc = scope_find_cgroup(
			(pid_t)trigger->condition.rule.scope_pid, &trigger->arena);
		return 0;
	}

	if (may_refuse && is_threaded(directory))
		return refuse(
			refusal, REFUSAL_INVALID,
			"'%.400s' is a threaded cgroup, and a user rule takes whole processes "
			"(filter on $ctx.cgroup instead)",
			directory);

	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	AUTO_FREE char *real = realpath(directory, NULL);
	AUTO_FREE char *line = NULL;
	size_t size = 0;
	int err = 0;

	while (mounts && !err && getline(&line, &size, mounts) > 0) {
		AUTO_FREE char *root = NULL;
		AUTO_FREE char *point = NULL;

		if (!strstr(line, " - cgroup2 ") ||
		    sscanf(line, "%*s %*s %*s %ms %ms", &root, &point) != 2)
			continue;

		const char *rest = below(real ?: directory, point);

		if (!rest)
			continue;
		trigger->cgroup_in_proc =
			arena_printf(&trigger->arena, "%s%s", root[1] ? root : "", rest);
		err = trigger->cgroup_in_proc ? 0 : -ENOMEM;
	}
	if (mounts)
		fclose(mounts);
	return err;
}

static bool is_among(uint64_t id, const uint64_t *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (ids[i] == id)
			return true;
	return false;
}

bool scope_has_program(const struct trigger *trigger, const struct program *program)
{
	return !rule_has_scope(&trigger->condition.rule) ||
	       is_among(scope_id(trigger), program->scopes, program->scope_count);
}

/* What /proc says of one process, which is read only as far as it is needed. */
struct whereabouts {
	pid_t pid;
	bool has_missed_events;               /* so it matters even if it is gone */
	ARRAY(struct process_status) lineage; /* itself, and then its ancestors */
	const char *cgroup;
	char cgroups[2 * PATH_MAX];
};

/* NULL past the oldest. */
static const struct process_status *ancestor(struct whereabouts *process, size_t generation)
{
	if (generation == process->lineage.count) {
		pid_t pid =
			generation ? process->lineage.items[generation - 1].parent : process->pid;
		struct process_status status;

		if (generation == MOST_ANCESTORS || !process_read_status(pid, &status) ||
		    !array_append(&process->lineage, status))
			return NULL;
	}
	return &process->lineage.items[generation];
}

/* A first thread that has ended before the others stays behind when they move. */
static pid_t find_living_thread(struct whereabouts *process)
{
	const struct process_status *own = ancestor(process, 0);
	char path[sizeof("/proc/-2147483648/task")];
	pid_t found = process->pid;

	snprintf(path, sizeof(path), "/proc/%d/task", process->pid);

	AUTO_DIRECTORY threads = own && own->is_zombie ? opendir(path) : NULL;

	for (struct dirent *each; threads && found == process->pid && (each = readdir(threads));)
		found = (pid_t)strtol(each->d_name, NULL, 10) ?: found;
	return found;
}

static const char *cgroup_of(struct whereabouts *process)
{
	if (!process->cgroup) {
		*process->cgroups = '\n';
		read_short_file(process->cgroups + 1, sizeof(process->cgroups) - 1,
				"/proc/%d/task/%d/cgroup", process->pid,
				find_living_thread(process));

		char *line = strstr(process->cgroups, "\n0::");

		process->cgroup = line ? line + strlen("\n0::") : "?";
		if (line) {
			*strchrnul(line + 1, '\n') = '\0';
			/* A zombie outlasts its cgroup. */
			*(strstr(line + 1, " (deleted)") ?: line) = '\0';
		}
	}
	return process->cgroup;
}

static bool is_in_cgroup(struct whereabouts *process, const char *cgroup)
{
	return cgroup && below(cgroup_of(process), cgroup);
}

const char *scope_find_cgroup(pid_t pid, struct arena *arena)
{
	struct whereabouts process = { .pid = pid };

	bool is_known = *cgroup_of(&process) == '/';

	free(process.lineage.items);
	return is_known ? arena_printf(arena, "%s", process.cgroup) : NULL;
}

/*
 * /proc does not show who reaps orphans. A namespace's init does, and so does a user's
 * systemd.
 */
static bool is_known_to_adopt(pid_t pid)
{
	char status[4096];

	read_short_file(status, sizeof(status), "/proc/%d/status", pid);

	const char *pids = strstr(status, "\nNSpid:");

	return pid == 1 || starts_with(status, "Name:\tsystemd\n") ||
	       (pids && starts_with(strchrnul(pids + 1, '\n') - strlen("\t1"), "\t1"));
}

enum descent {
	DESCENDS,
	DOES_NOT_DESCEND,
	DESCENT_FORGOTTEN, /* the log has lost a forebear that has died */
	DESCENT_UNLOGGED,  /* it may have been an orphan before the log began */
};

/* As task_log_forker(), and by /proc for a living process that has lost its entry. */
static uint64_t forker_of(const struct task_log *log, uint64_t name)
{
	uint64_t forker = task_log_forker(log, name);
	struct process_status own;

	if (forker || !process_read_status((pid_t)task_log_pid_of(name), &own) ||
	    own.started_at != task_log_start_of(name))
		return forker;
	return task_log_name(own.parent, process_start_time(own.parent)) | TASK_LOG_WAS_PARENT;
}

static bool has_foreign_session(const struct process_status *child,
				const struct process_status *parent)
{
	return parent->session != child->session && child->session != child->pid;
}

/* Of two processes by their names in the log. */
static bool may_have_adopted(uint64_t parent, uint64_t child)
{
	struct process_status older;
	struct process_status younger;

	return !process_read_status((pid_t)task_log_pid_of(parent), &older) ||
	       !process_read_status((pid_t)task_log_pid_of(child), &younger) ||
	       is_known_to_adopt(older.pid) || has_foreign_session(&younger, &older);
}

static enum descent find_in_log(struct whereabouts *process, const struct trigger *trigger)
{
	const struct task_log *log = trigger->registry->task_log;
	bool is_whole = trigger->id > trigger->registry->unlogged_until;
	uint64_t target =
		task_log_name(trigger->condition.rule.scope_pid, trigger->scope_started_at);

	if (!log)
		return DESCENT_UNLOGGED;

	const struct process_status *own = ancestor(process, 0);
	uint64_t name =
		own ? task_log_name(own->pid, own->started_at) : task_log_find(log, process->pid);

	if (!name)
		return DESCENT_UNLOGGED;
	for (size_t i = 0; name && name != target && i < TASK_LOG_ENTRIES; i++) {
		if (task_log_start_of(name) < trigger->scope_started_at)
			return is_whole ? DOES_NOT_DESCEND : DESCENT_UNLOGGED;

		uint64_t forker = forker_of(log, name);
		uint64_t older = forker & ~TASK_LOG_WAS_PARENT;

		/* An orphan of the target's goes only to one of the target's own ancestors. */
		if (forker != older && task_log_start_of(older) < trigger->scope_started_at &&
		    may_have_adopted(older, name))
			is_whole = false;
		name = older;
	}
	return name == target ? DESCENDS : DESCENT_FORGOTTEN;
}

/*
 * @eldest is the last of the process's line that is younger than the rule's process, and @parent,
 * which may be hidden and so NULL, is its parent. A session and a cgroup are inherited, so those
 * rule out most strangers.
 */
static bool may_be_orphan_of(struct whereabouts *process, const struct process_status *eldest,
			     const struct process_status *parent, const struct trigger *trigger)
{
	struct process_status target;
	bool has_foreign_parent = parent && has_foreign_session(eldest, parent);

	if (!eldest->parent || (!has_foreign_parent && !is_known_to_adopt(eldest->parent)))
		return false;
	if (process_read_status((pid_t)trigger->condition.rule.scope_pid, &target) &&
	    target.started_at == trigger->scope_started_at) {
		if (target.session == eldest->session)
			return true;

		uint64_t session_began = process_start_time(eldest->session);

		if (session_began && session_began < target.started_at)
			return false;
	}
	return !trigger->cgroup_in_proc || is_in_cgroup(process, trigger->cgroup_in_proc);
}

bool scope_is_in_doubt(const struct trigger *trigger, const struct program *program)
{
	return is_among(doubt_id(trigger), program->scopes, program->scope_count);
}

/*
 * These give the ID of the scope, that of the doubt, or 0. An attached process stays where it was
 * placed when its ancestors have gone, and passes that on to its own descendants.
 */
static uint64_t place_by_descent(struct whereabouts *process, const struct trigger *trigger)
{
	pid_t pid = (pid_t)trigger->condition.rule.scope_pid;
	uint64_t started_at = trigger->scope_started_at;
	const struct process_status *each;
	bool was_placed = false;
	size_t count = 0;

	if (!started_at)
		return 0;

	enum descent logged = find_in_log(process, trigger);

	if (logged == DESCENDS)
		return scope_id(trigger);
	for (; (each = ancestor(process, count)) && each->started_at >= started_at; count++) {
		const struct process *known = process_find(trigger->registry, each->pid, 0);

		if (each->pid == pid)
			return each->started_at == started_at ? scope_id(trigger) : 0;
		/* A session is only ever inherited, so it shows where an orphan came from. */
		if ((known && scope_has_program(trigger, known->program)) ||
		    (each->session == pid && !pid_is_reused(pid, started_at)))
			return scope_id(trigger);
		if (known && scope_is_in_doubt(trigger, known->program))
			return doubt_id(trigger);
		was_placed |= known != NULL;
	}
	if (was_placed || logged == DOES_NOT_DESCEND)
		return 0;
	if (!ancestor(process, 0))
		return process->has_missed_events ? doubt_id(trigger) : 0;

	bool is_in_doubt = logged == DESCENT_FORGOTTEN ||
			   (count && may_be_orphan_of(process, &process->lineage.items[count - 1],
						      each, trigger));

	return is_in_doubt ? doubt_id(trigger) : 0;
}

static uint64_t place(struct whereabouts *process, const struct trigger *trigger,
		      const struct program *former)
{
	bool was_inside = former && scope_has_program(trigger, former);

	if (trigger->condition.rule.scope_pid)
		return was_inside ? scope_id(trigger) : place_by_descent(process, trigger);
	if (*cgroup_of(process) == '/')
		return is_in_cgroup(process, trigger->cgroup_in_proc) ? scope_id(trigger) : 0;
	/* One that has just died has not moved. */
	if (former)
		return was_inside ? scope_id(trigger) : 0;
	return process->has_missed_events ? doubt_id(trigger) : 0;
}

int scopes_find(const struct registry *registry, pid_t pid, uid_t uid, const struct program *former,
		bool has_missed_events, struct scope_ids *ids)
{
	const struct trigger *trigger;

	if (!registry->user_scopes || !pid)
		return 0;

	struct whereabouts process = { .pid = pid,
				       .has_missed_events = has_missed_events && !former };
	int err = 0;

	cds_list_for_each_entry (trigger, &registry->triggers, link) {
		if (!trigger_has_user_scope(trigger) || !realm_covers(trigger->owner.realm, uid) ||
		    is_among(scope_id(trigger), ids->items, ids->count) ||
		    is_among(doubt_id(trigger), ids->items, ids->count))
			continue;

		uint64_t id = place(&process, trigger, former);

		if (id && !array_append(ids, id))
			err = -ENOMEM;
	}
	free(process.lineage.items);
	array_sort(ids, array_compare_uint64);
	return err;
}
