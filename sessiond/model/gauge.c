#include "sessiond/model/gauge.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/digest.h"
#include "base/scoped.h"
#include "sessiond/model/gauge-rules.h"
#include "sessiond/model/group.h"
#include "sessiond/model/plan.h"
#include "sessiond/model/process.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/totals.h"

/* As many as a process's ordinary ones can be, which is what fits in one reply. */
#define MOST_SEGMENTS (2 * (size_t)LIMIT_USER_CHANNELS_PER_REALM)

/* What adding and taking away the same doubles may leave. */
#define ROUNDING_ERROR 1e-9L

/* Of each limit, beyond those that are in use, for a process to get a gauge group. */
#define SPARE_UNITS 8

enum direction {
	RAISES = 1,
	LOWERS = 2,
};

struct gauge_step {
	uint64_t gauge;
	struct plan_step *step;
};

static bool is_gauge(const struct channel_metric *metric)
{
	return metric->is_declared && metric_kinds[metric->metric.kind].forgets_killed;
}

/* NULL unless it feeds one. */
static struct channel_metric *gauge_of(const struct plan_step *step, const struct channel *channel)
{
	const struct keys *keys = &channel->keys;
	struct channel_metric *metric = NULL;

	if (plan_step_makes_key(step)) {
		const struct schema *schema = metric_table_find_schema(&keys->table, step->schema);

		metric = schema ? schema->owner : NULL;
	} else if (step->action && step->metric) {
		metric = keys_find_slot(keys, step->slot)->series->owner;
	}
	return metric && is_gauge(metric) ? metric : NULL;
}

static unsigned int directions_of(const struct plan_step *step)
{
	const struct action *action = step->action;

	if (!action_reads_amount(action))
		return action->amount < 0 ? LOWERS : RAISES;
	return action->is_gauge && step->amount.type != FIELD_UNSIGNED ? RAISES | LOWERS : RAISES;
}

static int compare_steps(const void *left, const void *right)
{
	const struct gauge_step *a = left;
	const struct gauge_step *b = right;

	return COMPARE(a->gauge, b->gauge) ?: COMPARE(a->step->site, b->step->site);
}

/* Of the steps of one gauge. Filters and the number of rules do not matter, so those can change. */
static struct gauge_feed describe(const struct gauge_step *steps, size_t count)
{
	struct gauge_feed feed = { steps->gauge, .sites = DIGEST_START };
	unsigned int anywhere = 0;
	unsigned int here = 0;

	for (size_t i = 0; i < count; i++) {
		here |= directions_of(steps[i].step);
		if (i + 1 < count && steps[i + 1].step->site == steps[i].step->site)
			continue;
		feed.sites = digest_number(digest_number(feed.sites, steps[i].step->site), here);
		anywhere |= here;
		here = 0;
	}
	feed.is_apart = anywhere == (RAISES | LOWERS);
	return feed;
}

static bool move_apart(struct plan *plan, size_t first, const struct gauge_step *steps,
		       size_t count)
{
	struct channel *channel = plan->channels.items[steps->step->segment];
	size_t segment = first;

	while (segment < plan->channels.count && plan->channels.items[segment] != channel)
		segment++;
	if (segment == plan->channels.count &&
	    (segment >= MOST_SEGMENTS || !array_append(&plan->channels, channel)))
		return false;
	for (size_t i = 0; i < count; i++)
		steps[i].step->segment = segment;
	return true;
}

int gauges_plan(struct plan *plan, struct program_plan *packed, bool can_split)
{
	AUTO_FREE struct gauge_step *steps = calloc(plan->steps.count + 1, sizeof(*steps));
	size_t count = 0;

	if (!steps)
		return -ENOMEM;
	packed->ordinary_count = plan->channels.count;
	array_for_each (step, &plan->steps) {
		const struct channel *channel = plan->channels.items[step->segment];
		const struct channel_metric *metric = gauge_of(step, channel);

		if (metric)
			steps[count++] = (struct gauge_step){ gauge_id(channel, metric), step };
	}
	if (!count)
		return 0;
	array_sort_items(steps, count, sizeof(*steps), compare_steps);
	packed->gauges = arena_new(&packed->arena, struct gauge_feed, count);
	if (!packed->gauges)
		return -ENOMEM;
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && steps[end].gauge == steps[first].gauge)
			end++;

		struct gauge_feed feed = describe(steps + first, end - first);

		feed.is_apart =
			feed.is_apart && can_split &&
			move_apart(plan, packed->ordinary_count, steps + first, end - first);
		packed->gauges[packed->gauge_count++] = feed;
	}
	return 0;
}

static void note_miss(struct channel *channel, struct channel_metric *metric)
{
	if (!metric->gauge.has_missed)
		channel_touch_metric(channel, metric);
	metric->gauge.has_missed = true;
}

void gauges_note_loss(struct channel *channel)
{
	channel->has_lost_values = true;
	array_for_each (metric, &channel->keys.table.metrics)
		if (is_gauge(*metric))
			note_miss(channel, *metric);
}

void gauges_plan_kernel(const struct plan *plan, struct channel *channel)
{
	array_for_each (step, &plan->steps) {
		struct channel_metric *metric = gauge_of(step, channel);

		if (!metric)
			continue;
		if (!step->rule->from_exec || step->trigger_id <= metric->gauge.stopped_trigger)
			note_miss(channel, metric);
		metric->gauge.newest_trigger = MAX(metric->gauge.newest_trigger, step->trigger_id);
	}
	if (channel->session->started)
		return;
	array_for_each (metric, &channel->keys.table.metrics) {
		struct gauge_state *state = &(*metric)->gauge;

		if (state->stopped_trigger >= state->newest_trigger)
			continue;
		state->stopped_trigger = state->newest_trigger;
		channel_touch_metric(channel, *metric);
	}
}

static uint64_t digest_feeds(const struct gauge_feed *feeds, size_t count)
{
	uint64_t digest = DIGEST_START;

	for (size_t i = 0; i < count; i++)
		digest = digest_number(digest_number(digest, feeds[i].gauge), feeds[i].sites);
	return digest ?: 1;
}

uint64_t gauges_digest(const struct program_plan *plan)
{
	return digest_feeds(plan->gauges, plan->gauge_count);
}

static struct gauge_feed *feed_of(const struct process *process, uint64_t gauge)
{
	return gauge_feed_find(process->gauges.list.items, process->gauges.list.count, gauge);
}

static const struct gauge_feed *planned_feed_of(const struct process *process, uint64_t gauge)
{
	const struct program_plan *plan = &process->program->plan;

	return gauge_feed_find(plan->gauges, plan->gauge_count, gauge);
}

/* Whether the rules have it feed the gauge, and otherwise than its plan does. */
static bool is_behind(const struct process *process, uint64_t gauge)
{
	const struct gauge_feed *planned = planned_feed_of(process, gauge);
	const struct gauge_feed *feed = planned ? feed_of(process, gauge) : NULL;

	return planned && process->gauges.is_known && (!feed || feed->sites != planned->sites);
}

/* Which gauges an attaching process has run without, or may have. */
enum missed {
	MISSED_CHANGED,  /* those that it feeds otherwise than before, or has stopped feeding */
	MISSED_ALL,      /* those that it feeds */
	MISSED_DOUBTFUL, /* of those, the ones that are partial, or whose values were lost */
	MISSED_END,      /* those that it feeds in its ordinary groups, as it dies */
};

static bool has_missed(const struct process *process, const struct channel *channel,
		       const struct channel_metric *metric, enum missed missed)
{
	uint64_t gauge = gauge_id(channel, metric);
	bool is_planned = planned_feed_of(process, gauge);

	if (missed == MISSED_END)
		return feed_of(process, gauge) && !feed_of(process, gauge)->is_apart;
	if (missed == MISSED_CHANGED)
		return is_planned ? is_behind(process, gauge) : feed_of(process, gauge) != NULL;
	return is_planned &&
	       (missed == MISSED_ALL || metric->gauge.has_missed || channel->has_lost_values);
}

static void note_misses_in(struct channel *channel, struct process *process, enum missed missed)
{
	array_for_each (metric, &channel->keys.table.metrics) {
		if (!is_gauge(*metric) || !has_missed(process, channel, *metric, missed))
			continue;

		struct gauge_feed *feed = feed_of(process, gauge_id(channel, *metric));

		note_miss(channel, *metric);
		if (feed)
			feed->is_late = true;
	}
}

static void note_misses(struct process *process, enum missed missed)
{
	struct session *session;
	struct channel *channel;

	cds_list_for_each_entry (session, &process->program->registry->sessions, link)
		if (realm_covers(session->owner.realm, process->program->uid))
			cds_list_for_each_entry (channel, &session->channels, link)
				note_misses_in(channel, process, missed);
}

/* Gives the process its program's feeds. One that it did not have is late if @is_late. */
static int adopt_feeds(struct process *process, bool is_late, bool is_apart)
{
	const struct program_plan *plan = &process->program->plan;
	struct gauge_feeds feeds = { .is_known = true, .lacked_room = process->gauges.lacked_room };

	if (plan->gauge_count && !array_reserve(&feeds.list, plan->gauge_count))
		return -ENOMEM;
	for (size_t i = 0; i < plan->gauge_count; i++) {
		struct gauge_feed feed = plan->gauges[i];
		const struct gauge_feed *old = feed_of(process, feed.gauge);

		feed.is_late = old ? old->is_late : is_late;
		feed.is_apart &= is_apart && (!old || old->is_apart);
		feeds.list.items[feeds.list.count++] = feed;
	}
	free(process->gauges.list.items);
	process->gauges = feeds;
	return 0;
}

void gauges_note_changes(struct process *process)
{
	const struct gauge_feeds *feeds = &process->gauges;

	if (!feeds->is_known || gauges_digest(&process->program->plan) ==
					digest_feeds(feeds->list.items, feeds->list.count))
		return;
	note_misses(process, MISSED_CHANGED);
	/* Its next attach marks the same again, if this fails. */
	(void)adopt_feeds(process, true, true);
}

int gauges_note_attach(struct process *process, struct gauge_history history, bool is_apart)
{
	const struct program_plan *plan = &process->program->plan;
	bool had_other_daemon = history.digest && !process->gauges.is_known;
	int err = adopt_feeds(process, false, is_apart);

	for (size_t i = 0; i < plan->ordinary_count; i++)
		gauge_rules_note_attach(plan->channels[i]);
	if (err || !plan->gauge_count)
		return err;
	if (history.ran_without_plan || (had_other_daemon && history.digest != gauges_digest(plan)))
		note_misses(process, MISSED_ALL);
	else if (had_other_daemon)
		note_misses(process, MISSED_DOUBTFUL);
	return 0;
}

void gauges_note_death(struct process *process)
{
	if (process->gauges.lacked_room)
		note_misses(process, MISSED_END);
}

static bool any_process(const struct channel *channel, const struct channel_metric *metric,
			bool (*test)(const struct process *process, uint64_t gauge))
{
	uint64_t gauge = gauge_id(channel, metric);
	const struct process *process;

	if (channel->config.type == CHANNEL_USER)
		cds_list_for_each_entry (process, &channel->session->registry->processes, link)
			if (test(process, gauge))
				return true;
	return false;
}

void gauges_review(struct channel *channel)
{
	array_for_each (each, &channel->keys.table.metrics) {
		struct channel_metric *metric = *each;

		metric->gauge.is_partial =
			is_gauge(metric) &&
			(metric->gauge.has_missed || any_process(channel, metric, is_behind));
	}
}

static bool is_suspect(const struct channel_metric *metric)
{
	return is_gauge(metric) && metric->gauge.has_dropped_work;
}

/* One read can meet an end before its beginning, so it takes two for the mark to last. */
int gauges_find_debts(const struct sample *sample)
{
	struct channel *channel = sample->channel;
	const struct keys *keys = &channel->keys;
	bool has_suspects = false;

	array_for_each (metric, &keys->table.metrics)
		has_suspects |= is_suspect(*metric);
	if (!has_suspects)
		return 0;

	AUTO_FREE struct value *totals = totals_of_sample(sample, &(cells_t){ 0 });
	AUTO_FREE bool *is_in_debt = calloc(keys->table.metrics.count, sizeof(*is_in_debt));

	if (!totals || !is_in_debt)
		return -ENOMEM;
	for (size_t i = 0; i < keys->all.count; i++)
		if (totals[i].number < 0)
			is_in_debt[keys->all.items[i]->series->owner->index] = true;
	array_for_each (each, &keys->table.metrics) {
		struct gauge_state *state = &(*each)->gauge;
		bool is_short = is_suspect(*each) && is_in_debt[(*each)->index];

		if (is_short && state->is_in_debt && !state->has_had_debt) {
			state->has_had_debt = true;
			channel_touch_metric(channel, *each);
		}
		state->is_in_debt = is_short;
	}
	return 0;
}

/* Work may then begin in one place and end in another. */
static bool has_stray_balance(const struct channel_metric *metric)
{
	return metric_is_fed_gauge(metric) && metric->metric.label_count &&
	       (metric_has_expired_value(metric) ||
		(metric->overflow && metric->overflow->keys->seen));
}

const char *gauge_note(const struct channel *channel, const struct key *key)
{
	const struct channel_metric *metric = key->series->owner;

	if (metric->gauge.is_partial && channel->config.type == CHANNEL_KERNEL)
		return "the gauge began to count in mid-flight, so it may be off by what was under "
		       "way (only a rule with --from-exec sees a process from its start)";
	if (metric->gauge.is_partial)
		return "the gauge was not counted for a part of some process's life, so it may be "
		       "off by what was under way (restart the processes that feed it, then clear "
		       "the session)";
	if (is_gauge(metric) && (metric->gauge.is_in_debt || metric->gauge.has_had_debt))
		return "the gauge fell below 0 after work was dropped with a killed process, so "
		       "another may have ended that work (put it right with add-value, then clear "
		       "the session)";
	if (has_stray_balance(metric))
		return "the gauge ran short of room, so a series may be off by what is in the "
		       "overflow series or the expired total";
	return NULL;
}

/* Whether the process may yet end work that zeroing the gauge's leftover would forget. */
static bool needs_leftover(const struct process *process, uint64_t gauge)
{
	const struct gauge_feed *feed = feed_of(process, gauge);

	return is_behind(process, gauge) || (feed && (feed->is_late || !feed->is_apart));
}

static bool is_put_right(const struct key *key)
{
	return key->series->owner->gauge.is_being_zeroed;
}

static bool is_no_leftover(const struct cell *cell, const void *channel)
{
	return !is_put_right(((const struct channel *)channel)->keys.all.items[cell->index]);
}

void gauges_clear(struct sample *sample)
{
	struct channel *channel = sample->channel;
	bool is_kernel = channel->config.type == CHANNEL_KERNEL;
	bool zeroes = false;

	array_for_each (each, &channel->keys.table.metrics) {
		struct channel_metric *metric = *each;

		metric->gauge.is_being_zeroed =
			metric->gauge.has_missed && metric_is_sum(&metric->metric) &&
			!(is_kernel ? metric_is_fed_gauge(metric)
				    : any_process(channel, metric, needs_leftover));
		if (metric->gauge.has_had_debt)
			channel_touch_metric(channel, metric);
		metric->gauge.has_had_debt = false;
		if (metric->gauge.is_being_zeroed || !is_gauge(metric))
			gauge_rules_note_zero(channel, metric);
		if (!metric->gauge.is_being_zeroed)
			continue;
		metric->gauge.has_missed = metric->gauge.has_dropped_work = false;
		channel_touch_metric(channel, metric);
		zeroes = true;
	}
	if (!zeroes)
		return;
	array_for_each (group, &sample->groups)
		if (!group->group || !group->group->host_id || group->group->source.ended)
			cells_keep(&group->values, is_no_leftover, channel);
	array_for_each (key, &channel->keys.all) {
		if (!is_put_right(*key))
			continue;
		(*key)->shared = (struct value){ 0 };
		cells_clear(&(*key)->shared_details);
	}
}

/* It can be done without, so it leaves at least as much as is in use for what cannot. */
static bool has_room_to_spare(const struct account *account)
{
	static const enum resource resources[] = { RESOURCE_GROUPS, RESOURCE_DESCRIPTORS,
						   RESOURCE_SHARED_MEMORY, RESOURCE_JOURNAL,
						   RESOURCE_UNREAD_DESCRIPTORS };

	for (size_t i = 0; i < ARRAY_LENGTH(resources); i++)
		if (!quota_fits(account, resources[i], account->used[resources[i]] + SPARE_UNITS))
			return false;
	return true;
}

struct group *gauge_group_get(struct group *host, struct process *process, bool may_have,
			      bool *created)
{
	struct group *group;

	*created = false;
	cds_list_for_each_entry (group, &process->groups, process_link) {
		if (!group->host_id || group->source.channel != host->source.channel)
			continue;
		if (!may_have && !group->keeps_balance) {
			group->keeps_balance = true;
			channel_touch_source(&group->source);
		}
		return group->keeps_balance ? host : group;
	}
	*created = may_have && has_room_to_spare(process->program->account) &&
		   !group_create_beside(host, process, &group);
	return *created ? group : host;
}

/* Of one key's cells. */
static int sign_of_balance(const cells_t *cells, unsigned int bits)
{
	struct value sum = { 0 };
	long double remainder = 0;

	array_for_each (cell, cells) {
		if (cell->cpu == CELL_REMAINDER)
			remainder += cell_number(cell->sum);
		else if (!cell_is_detail(cell->cpu))
			value_add(&sum, cell_narrow(cell, bits));
	}

	long double balance = (long double)value_narrow(sum, bits).number + remainder;

	return (balance > ROUNDING_ERROR) - (balance < -ROUNDING_ERROR);
}

void gauge_group_settle(const struct reading *reading, cells_t *values)
{
	const struct group *group = group_of(reading->source);
	const struct keys *keys = &group->source.channel->keys;
	bool was_killed = !group->keeps_balance && !group->source.is_cut_short &&
			  !cells_slice(&reading->cells, SEGMENT_EXIT_SLOT, 1).count;
	size_t kept = 0;

	for (size_t first = 0, end = 0; first < values->count; first = end) {
		uint32_t index = values->items[first].index;

		while (end < values->count && values->items[end].index == index)
			end++;

		cells_t cells = { .items = values->items + first, .count = end - first };
		int sign = sign_of_balance(&cells, group->bits);
		struct channel_metric *metric = keys->all.items[index]->series->owner;
		bool is_dropped = is_gauge(metric) && sign > 0 && was_killed;

		if (is_dropped && !metric->gauge.has_dropped_work) {
			metric->gauge.has_dropped_work = true;
			channel_touch_metric(group->source.channel, metric);
		}
		/* One of 0 goes too, so that most deaths leave the host as it is. */
		if (is_dropped || (is_gauge(metric) && !sign))
			continue;
		memmove(values->items + kept, cells.items, cells.count * sizeof(*cells.items));
		kept += cells.count;
	}
	values->count = kept;
}

struct group *gauge_group_host(const struct group *group)
{
	const struct channel *channel = group->source.channel;
	struct source *host =
		group->host_id ? registry_find_source(channel->session->registry, group->host_id)
			       : NULL;

	return host && host->channel == channel ? group_of(host) : NULL;
}
