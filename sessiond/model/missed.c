#include "sessiond/model/missed.h"

#include "sessiond/model/match.h"
#include "sessiond/model/registry.h"

void missed_note(const struct program *program, uint32_t site, uint64_t count, bool had_plan)
{
	struct registry *registry = program->registry;
	uint64_t mark = registry_next_id(registry);
	const struct trigger *trigger;

	if (site >= program->site_count)
		return;
	cds_list_for_each_entry (trigger, &registry->triggers, link) {
		if (!trigger_counts_program(trigger, program) ||
		    !rule_matches_site(&trigger->condition.rule, &program->sites[site]))
			continue;
		for_each_action (action, trigger) {
			struct channel *channel = trigger_find_channel(trigger, &action->target);

			/* An old plan goes on counting in a stopped session, which should be told.
			 */
			if (!channel || channel->mark == mark ||
			    !(channel->session->started || had_plan))
				continue;
			channel->mark = mark;
			channel_touch(channel);
			channel->drops[had_plan ? DROP_OUTDATED_RULES : DROP_FAILED_ATTACH] +=
				count;
		}
	}
}
