#include "sessiond/model/frozen.h"

#include "sessiond/model/plan.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/shortfall.h"

static bool has_changed_since(const struct trigger *trigger, uint64_t id)
{
	for_each_action (action, trigger) {
		const struct channel *channel = trigger_find_channel(trigger, &action->target);

		if (channel &&
		    (channel->session->switched_at > id ||
		     (channel->session->started && (trigger->id > id || channel->id > id))))
			return true;
	}
	return false;
}

void frozen_note_misses(const struct process *process)
{
	const struct program *program = process->program;
	const struct trigger *trigger;

	if (!process->frozen_at)
		return;
	cds_list_for_each_entry (trigger, &program->registry->triggers, link)
		if (trigger_counts_program(trigger, program) &&
		    has_changed_since(trigger, process->frozen_at) &&
		    trigger_has_events_of(trigger, program))
			user_rule_note_shortfall(
				trigger, program,
				"a process that has these events called tally_freeze() before the "
				"rule was last added, started or stopped (restart that process)");
}

void frozen_review(const struct registry *registry)
{
	const struct process *process;

	cds_list_for_each_entry (process, &registry->processes, link)
		frozen_note_misses(process);
}
