#include "sessiond/model/missed.h"

#include "sessiond/model/match.h"
#include "sessiond/model/registry.h"

static enum drop_reason reason_in(struct miss *miss, const struct channel *channel)
{
	if (!miss->is_for_quota)
		return miss->had_plan ? DROP_OUTDATED_RULES : DROP_FAILED_ATTACH;
	for (size_t i = 0; i < miss->group_count && !allowance_spend(&miss->allowance, 1); i++) {
		const struct source *source =
			registry_find_source(miss->program->registry, miss->group_ids[i]);

		if (source && source->channel == channel && miss->had_plan)
			return DROP_OUTDATED_RULES;
	}
	return DROP_QUOTA;
}

void missed_note(struct miss *miss, uint32_t site, uint64_t count)
{
	const struct program *program = miss->program;
	struct registry *registry = program->registry;
	uint64_t mark = registry_next_id(registry);
	const struct trigger *trigger;

	if (site >= program->site_count)
		return;
	cds_list_for_each_entry (trigger, &registry->triggers, link) {
		if (allowance_spend(&miss->allowance, rule_cost(&trigger->condition.rule)))
			return;
		if (!trigger_counts_program(trigger, program) ||
		    !rule_matches_site(&trigger->condition.rule, &program->sites[site]))
			continue;
		for_each_action (action, trigger) {
			struct channel *channel = trigger_find_channel(trigger, &action->target);

			/*
			 * An old plan goes on counting in a stopped session, which should be told.
			 */
			if (!channel || channel->mark == mark ||
			    !(channel->session->started || miss->had_plan))
				continue;
			channel->mark = mark;
			channel_touch(channel);
			channel->drops[reason_in(miss, channel)] += count;
		}
	}
}
