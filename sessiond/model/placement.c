#include "sessiond/model/placement.h"

#include "base/digest.h"
#include "proto/task-log.h"
#include "sessiond/model/plan.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/scope.h"
#include "sessiond/model/shortfall.h"

/* A process that is left out finds its scopes at its next event. */
#define REVIEW_TIME_NS 20000000

#define ORPHAN                                                                                    \
	"an orphan that may descend from the rule's process was left out; a cgroup as the scope " \
	"has no such doubt"
#define GONE "a process missed events, and had ended before the daemon could see its cgroup"
#define MOVED "a process entered or left the cgroup, and was counted as before until that was seen"
#define MOVED_AND_DIED                                                                             \
	"a process went to another cgroup just before it died, and may have entered or left this " \
	"one"

#define MOVED_TWICE                                                                               \
	"a process changed cgroup twice before that was seen, and may have entered or left this " \
	"one"

static bool counts_now(const struct trigger *trigger)
{
	for_each_action (action, trigger)
		if (trigger_find_started_channel(trigger, &action->target))
			return true;
	return false;
}

/* Why @trigger may count @program wrongly, to which @process, unless NULL, is going. */
static const char *find_doubt(const struct trigger *trigger, const struct process *process,
			      const struct program *program)
{
	if (trigger->condition.rule.scope_pid)
		return scope_is_in_doubt(trigger, program) ? ORPHAN : NULL;
	if (scope_is_in_doubt(trigger, program))
		return GONE;
	return process && trigger->id <= process->placed_at &&
			       scope_has_program(trigger, process->program) !=
				       scope_has_program(trigger, program)
		       ? MOVED
		       : NULL;
}

static void note_doubt(struct trigger *trigger, const struct program *program, const char *why)
{
	trigger->scope_doubt = why;
	user_rule_note_shortfall(trigger, program, why);
}

/* A process that has come from outside may have been the only one, and left no series to mark. */
static void note_move(struct trigger *trigger, const struct program *former, const char *why)
{
	uint64_t mark = registry_next_id(trigger->registry);

	if (!scope_has_program(trigger, former)) {
		for_each_action (action, trigger) {
			struct channel *channel =
				trigger_find_started_channel(trigger, &action->target);

			if (!channel || channel->mark == mark)
				continue;
			channel->mark = mark;
			channel->drops[DROP_UNCERTAIN_SCOPE] += !trigger->scope_doubt;
			channel_touch(channel);
		}
		plan_declare_series(trigger, former);
	}
	note_doubt(trigger, former, why);
}

void scopes_note_placing(struct process *process, const struct program *program)
{
	struct registry *registry = program->registry;
	struct trigger *trigger;

	if (!registry->user_scopes)
		return;
	cds_list_for_each_entry (trigger, &registry->triggers, link) {
		const char *why = trigger_has_user_scope(trigger) &&
						  realm_covers(trigger->owner.realm, program->uid)
					  ? find_doubt(trigger, process, program)
					  : NULL;

		if (!why || !trigger_has_events_of(trigger, program) || !counts_now(trigger))
			continue;
		if (process && !trigger->condition.rule.scope_pid)
			note_move(trigger, process->program, why);
		note_doubt(trigger, program, why);
	}
	if (process)
		process->placed_at = registry->last_id;
}

static bool watches(const struct trigger *trigger, const struct program *program)
{
	return trigger_has_user_scope(trigger) && !trigger->condition.rule.scope_pid &&
	       realm_covers(trigger->owner.realm, program->uid) && counts_now(trigger) &&
	       trigger_has_events_of(trigger, program);
}

bool scopes_watch_program(const struct program *program)
{
	const struct trigger *trigger;

	if (program->registry->user_scopes)
		cds_list_for_each_entry (trigger, &program->registry->triggers, link)
			if (watches(trigger, program))
				return true;
	return false;
}

/* What the kernel says of a process's cgroup, just before /proc is asked. */
struct cgroup_facts {
	uint64_t id;
	uint64_t moves;
};

static struct cgroup_facts take_cgroup_facts(const struct process *process)
{
	return (struct cgroup_facts){ process_cgroup_id(process),
				      task_log_take_moves(process->program->registry->task_log,
							  process->pid) };
}

/* /proc shows only where the last move has led, and nothing once the process has been reaped. */
static void note_unseen_moves(struct process *process, struct cgroup_facts facts)
{
	bool has_moved =
		facts.id && process->cgroup_id ? facts.id != process->cgroup_id : facts.moves > 0;
	const char *why = facts.moves > 1                                  ? MOVED_TWICE
			  : has_moved && !process_start_time(process->pid) ? MOVED_AND_DIED
									   : NULL;
	struct trigger *trigger;

	if (why)
		cds_list_for_each_entry (trigger, &process->program->registry->triggers, link)
			if (trigger->id <= process->placed_at && watches(trigger, process->program))
				note_move(trigger, process->program, why);
	process->cgroup_id = facts.id ?: process->cgroup_id;
}

void scopes_note_return(struct process *process)
{
	if (process->program->registry->user_scopes)
		note_unseen_moves(process, take_cgroup_facts(process));
}

/* Says whether it has another program for that. One that @is_dead keeps its own. */
static bool move_to_scopes(struct process *process, bool is_dead)
{
	struct cgroup_facts facts = take_cgroup_facts(process);
	struct program *former = process->program;
	struct scope_ids ids = { 0 };
	struct program like = *former;
	struct program *program;
	bool has_moved = false;
	int err = scopes_find(former->registry, process->pid, former->uid, former, false, &ids);

	note_unseen_moves(process, facts);
	like.scopes = ids.items;
	like.scope_count = ids.count;
	if (!err && !program_compare(&like, former)) {
		scopes_note_placing(process, former);
	} else if (!err && !program_get(former->registry, &like, &program)) {
		scopes_note_placing(process, program);
		has_moved = !program->is_over_quota && !is_dead;
		if (has_moved)
			process_set_program(process, program);
		program_put(program);
	}
	free(ids.items);
	return has_moved;
}

void scopes_note_death(struct process *process)
{
	if (scopes_watch_program(process->program))
		move_to_scopes(process, true);
}

bool scopes_need_checks(const struct registry *registry)
{
	const struct trigger *trigger;

	cds_list_for_each_entry (trigger, &registry->triggers, link)
		if (trigger_has_user_scope(trigger) && !trigger->condition.rule.scope_pid &&
		    counts_now(trigger))
			return true;
	return false;
}

/* Those with an ID from @first up to @end. False if the time ran out. */
static bool check_processes(struct registry *registry, struct scope_check *check, uint64_t first,
			    uint64_t end, uint64_t deadline)
{
	bool follows_cgroups = scopes_need_checks(registry);
	struct process *process;

	cds_list_for_each_entry (process, &registry->processes, link) {
		if (process->id < first || process->id >= end ||
		    (!follows_cgroups && !process->program->scope_count))
			continue;
		if (processor_time_now() > deadline) {
			check->next_process = process->id;
			return false;
		}
		if (!follows_cgroups)
			scopes_note_placing(NULL, process->program);
		else if (move_to_scopes(process, false))
			check->moved(check, process->program->uid);
	}
	return true;
}

void scopes_check(struct registry *registry, struct scope_check *check, uint64_t nanoseconds)
{
	const struct trigger *trigger;

	if (!registry->user_scopes)
		return;

	uint64_t deadline = processor_time_now() + nanoseconds;
	uint64_t first = check->next_process;

	if (check_processes(registry, check, first, UINT64_MAX, deadline))
		check_processes(registry, check, 0, first, deadline);
	/* A metric can be younger than the doubt. */
	cds_list_for_each_entry (trigger, &registry->triggers, link)
		if (trigger->scope_doubt)
			user_rule_note_shortfall(trigger, NULL, trigger->scope_doubt);
}

void scopes_place_all(struct registry *registry)
{
	uint64_t deadline = processor_time_now() + REVIEW_TIME_NS;
	struct process *process;

	cds_list_for_each_entry (process, &registry->processes, link) {
		if (processor_time_now() > deadline)
			return;
		move_to_scopes(process, false);
	}
}

void scopes_review(struct registry *registry)
{
	const struct trigger *trigger;
	uint64_t digest = 0;

	cds_list_for_each_entry (trigger, &registry->triggers, link)
		if (trigger_has_user_scope(trigger))
			digest = digest_number(digest ?: DIGEST_START, trigger->id);
	if (digest == registry->user_scopes)
		return;
	registry->user_scopes = digest;
	scopes_place_all(registry);
}
