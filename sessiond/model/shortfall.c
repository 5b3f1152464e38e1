#include "sessiond/model/shortfall.h"

#include <string.h>

#include "base/scoped.h"
#include "proto/cells.h"
#include "rules/match.h"
#include "sessiond/model/counter.h"
#include "sessiond/model/declaration.h"
#include "sessiond/model/program.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/tracer.h"

#define SKIPPED_SAMPLES                                                                      \
	"the kernel skipped samples that fell inside other BPF programs, or throttled them " \
	"to kernel.perf_event_max_sample_rate (kernel-miss)"

void metric_note_shortfall(struct channel *channel, struct channel_metric *metric, const char *why)
{
	if (!metric || metric->shortfall)
		return;
	metric->shortfall = strdup(why);
	channel_touch(channel);
}

/* Without @site, only for a key that is the same for every event. NULL if there is none. */
static struct channel_metric *find_metric(const struct channel *channel,
					  const struct action *action, const struct site *site)
{
	struct declaration declaration;
	struct bound_action bound;

	if (site)
		action_bind(action, site, &bound);
	else if (!action_spell_plain_key(action, bound.key))
		return NULL;
	declaration_init(&declaration, action, bound.key);
	return metric_table_find(&channel->keys.table, &declaration.metric);
}

/* What it has missed whatever becomes of the rule's other events, or NULL. */
static const char *own_cause(const struct trigger *trigger, const struct kernel_site *site)
{
	return site->shortfall ?: site->is_new ? trigger->following.lateness : NULL;
}

/* Without @why, for the events that have a cause of their own. */
static void note_trigger(const struct trigger *trigger, struct channel *channel, const char *why)
{
	const struct traced *traced = trigger->traced;

	for_each_action (action, trigger) {
		if (trigger_find_channel(trigger, &action->target) != channel)
			continue;
		if (why)
			metric_note_shortfall(channel, find_metric(channel, action, NULL), why);
		for (size_t i = 0; traced && i < traced->site_count; i++) {
			const struct kernel_site *site = &traced->sites[i];
			const char *cause = why ?: own_cause(trigger, site);
			struct channel_metric *metric =
				cause ? find_metric(channel, action, &site->site) : NULL;

			/* That says more than what was wrong with a file that was half written. */
			if (metric && cause == trigger->following.lateness)
				free(TAKE(metric->shortfall));
			metric_note_shortfall(channel, metric, cause);
		}
	}
}

void trigger_note_shortfall(const struct trigger *trigger, const char *why)
{
	for_each_action (action, trigger) {
		struct channel *channel = trigger_find_started_channel(trigger, &action->target);

		if (channel)
			note_trigger(trigger, channel, why);
	}
}

void user_rule_note_shortfall(const struct trigger *trigger, const struct program *program,
			      const char *why)
{
	for_each_action (action, trigger) {
		struct channel *channel = trigger_find_channel(trigger, &action->target);

		if (!channel)
			continue;
		metric_note_shortfall(channel, find_metric(channel, action, NULL), why);
		array_for_each (metric, &channel->keys.table.metrics)
			if ((*metric)->declarer.trigger_id == trigger->id)
				metric_note_shortfall(channel, *metric, why);
		for (size_t i = 0; program && i < program->site_count; i++)
			if (rule_matches_site(&trigger->condition.rule, &program->sites[i]))
				metric_note_shortfall(
					channel, find_metric(channel, action, &program->sites[i]),
					why);
	}
}

void program_note_stale_contexts(const struct program *program, uint32_t contexts)
{
	const struct program_plan *plan = &program->plan;

	for (size_t i = 0; i < plan->context_use_count; i++) {
		const struct context_use *use = &plan->context_uses[i];
		struct channel *channel = plan->channels[use->segment];

		if (use->contexts & contexts)
			metric_note_shortfall(
				channel, metric_table_find_id(&channel->keys.table, use->metric_id),
				"a busy process changed its name or its cgroup, and its events of "
				"the next few milliseconds may have gone by the old one");
	}
}

/* NULL for the events that are in an overflow series, or that can have no series at all. */
static const char *describe_drops(enum drop_reason reason)
{
	switch (reason) {
	case DROP_MAP_FULL:
	case DROP_KEY_TOO_LONG:
		return NULL;
	case DROP_FAILED_ATTACH:
		return "the scope ran another file of the probe's name, which was not probed, as "
		       "when it enters a container (failed-attach)";
	case DROP_KERNEL_MISS:
		return "the kernel skipped events that may have been this rule's (kernel-miss)";
	case DROP_UNREADABLE_FIELD:
		return "events were missed because a field could not be read (unreadable-field)";
	case DROP_UNKNOWN_ENTRY:
		return "calls were missed because their beginning was not seen (unknown-entry)";
	case DROP_UNMATCHED_END:
		return "returns were missed because their call began before the rule or a fork, or "
		       "had the frame of another (unmatched-end)";
	case DROP_DISPLACED_BEGINNING:
		return "pairs were missed because too many were open at once (displaced-beginning)";
	case DROP_NEGATIVE_AMOUNT:
		return "events were missed because a counter cannot take their amounts "
		       "(negative-amount)";
	case DROP_MISSING_FIELD:
	case DROP_WRONG_FIELD_TYPE:
		return "events were missed at a site of the probe that lacks a field";
	default:
		return "events were dropped";
	}
}

static bool is_sampled(const struct channel *channel, const struct channel_metric *metric)
{
	const struct trigger *trigger;

	cds_list_for_each_entry (trigger, &channel->session->registry->triggers, link) {
		if (!trigger_has_rule(trigger, RULE_KERNEL_SAMPLE) || !trigger->traced ||
		    !trigger->traced->site_count)
			continue;
		for_each_action (action, trigger)
			if (trigger_find_channel(trigger, &action->target) == channel &&
			    find_metric(channel, action, &trigger->traced->sites->site) == metric)
				return true;
	}
	return false;
}

void shortfalls_note_drops(struct channel *channel, const struct cell *cell)
{
	const char *why = describe_drops(drop_reason_of_slot(cell->index));

	if (!why || cell->sum.value <= 0 || channel->config.type != CHANNEL_KERNEL)
		return;
	if (cell->cpu == CELL_MISSED_BY_ANY) {
		const struct trigger *trigger;

		cds_list_for_each_entry (trigger, &channel->session->registry->triggers, link)
			if (trigger_has_traced_rule(trigger))
				note_trigger(trigger, channel, why);
		return;
	}
	array_for_each (metric, &channel->keys.table.metrics)
		if (CELL_MISSED_BY + (*metric)->id % MISSED_BY_COUNT == cell->cpu)
			metric_note_shortfall(channel, *metric,
					      cell->index == DROP_KERNEL_MISS &&
							      is_sampled(channel, *metric)
						      ? SKIPPED_SAMPLES
						      : why);
}

void channel_note_gap(struct channel *channel)
{
	channel->drops[DROP_DAEMON_GAP]++;
	channel_touch(channel);
	if (channel->config.type == CHANNEL_KERNEL)
		array_for_each (metric, &channel->keys.table.metrics)
			if (metric_is_fed(*metric))
				metric_note_shortfall(channel, *metric,
						      "events were missed while no daemon kept the "
						      "counters (daemon-gap)");
}

/* Why it is not counted as a whole, or NULL. */
static const char *standing_cause(const struct trigger *trigger, const struct tracer *tracer)
{
	if (trigger->traced && trigger->traced->is_left_out)
		return TRACER_TOO_MANY_STEPS;
	if (trigger->traced && trigger->traced->mismatch)
		return trigger->traced->mismatch;
	for (size_t i = 0; tracer && i < tracer->failure_count; i++)
		for (size_t j = 0; j < tracer->failures[i].trigger_count; j++)
			if (tracer->failures[i].triggers[j] == trigger->id)
				return tracer->failures[i].message;
	return trigger->tracing_failure;
}

static void note_wait(struct channel_metric *metric, const char *what)
{
	if (metric && !metric->awaited)
		metric->awaited = strdup(what);
}

static void note_waiting_counters(struct channel *channel, const struct trigger *trigger)
{
	const struct following *following = &trigger->following;
	struct source *source;

	cds_list_for_each_entry (source, &channel->sources, link) {
		const struct counter *counter = counter_of(source);

		if (source->type != SOURCE_COUNTER || source->ended || !counter->awaited ||
		    (following->awaited_cgroup && following->has_seen_cgroup) ||
		    !counter_is_for(counter, &trigger->condition.rule))
			continue;
		for (size_t i = 0; i < counter->spelling->count; i++)
			if (counter->members[i].key)
				note_wait(counter->members[i].key->series->owner,
					  following->awaited_cgroup ?: counter->awaited);
	}
}

/* A cgroup that has been there is no mistake, and has no events while it is away. */
static void note_waits(struct channel *channel, const struct trigger *trigger)
{
	const struct following *following = &trigger->following;
	const struct traced *traced = trigger->traced;
	const char *what = following->awaited_events
				   ?: following->has_seen_cgroup ? NULL
								 : following->awaited_cgroup;

	for_each_action (action, trigger) {
		if (!what || trigger_find_channel(trigger, &action->target) != channel)
			continue;
		note_wait(find_metric(channel, action, NULL), what);
		for (size_t i = 0; traced && i < traced->site_count; i++)
			note_wait(find_metric(channel, action, &traced->sites[i].site), what);
	}
}

void shortfalls_review(struct channel *channel)
{
	const struct tracer *tracer = tracer_find(channel);
	const struct trigger *trigger;

	array_for_each (metric, &channel->keys.table.metrics)
		free(TAKE((*metric)->awaited));
	if (!channel->session->started)
		return;
	cds_list_for_each_entry (trigger, &channel->session->registry->triggers, link) {
		if (trigger_has_traced_rule(trigger)) {
			note_trigger(trigger, channel, standing_cause(trigger, tracer));
			note_waits(channel, trigger);
		} else if (trigger_has_kernel_rule(trigger)) {
			note_waiting_counters(channel, trigger);
		}
	}
}

void session_review_shortfalls(const struct session *session)
{
	struct channel *channel;

	cds_list_for_each_entry (channel, &session->channels, link)
		if (channel->config.type == CHANNEL_KERNEL)
			shortfalls_review(channel);
}

void shortfalls_clear(struct channel *channel)
{
	struct trigger *trigger;

	cds_list_for_each_entry (trigger, &channel->session->registry->triggers, link)
		for_each_action (action, trigger)
			if (trigger->scope_doubt &&
			    trigger_find_channel(trigger, &action->target) == channel)
				trigger->scope_doubt = NULL;
	array_for_each (metric, &channel->keys.table.metrics) {
		if (metric_is_fed_gauge(*metric))
			continue;
		free(TAKE((*metric)->shortfall));
	}
	if (channel->config.type == CHANNEL_KERNEL)
		shortfalls_review(channel);
}
