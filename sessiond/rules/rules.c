#include "sessiond/rules/rules.h"

#include <sys/param.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/message.h"
#include "rules/declared.h"
#include "rules/key-template.h"
#include "rules/pattern.h"
#include "sessiond/kernel-sources/update.h"
#include "sessiond/model/frozen.h"
#include "sessiond/model/match-count.h"
#include "sessiond/model/shared-group.h"
#include "sessiond/model/totals.h"
#include "sessiond/rules/notifications.h"

#define CHECK_INTERVAL_MS 250

/* CPU time to look for processes that have changed cgroup. */
#define SCOPE_TIME_AT_TICK_NS (2 * NS_PER_MS)
#define SCOPE_TIME_AT_READ_NS (10 * NS_PER_MS)

/* One review serves all the changes of that long. */
#define REVIEW_DELAY_MS 1000

/* For each action and check. Subscribers are told how many earlier ones they have missed. */
#define MOST_NOTIFICATIONS_AT_ONCE 1024

/* Something that has happened, and may meet a condition. */
struct occurrence {
	enum condition_type type;
	const struct session *session;
	const struct process *process;
	struct pending_reply *reply; /* of the request that caused it, if one did */

	/* Of an event: its number among the rule's matches, and the runs left out before this. */
	uint64_t match;
	uint64_t skipped;
};

static void increment(const struct trigger *trigger, const struct action *action,
		      const struct occurrence *occurrence)
{
	struct channel *channel = trigger_find_channel(trigger, &action->target);
	char key[LIMIT_KEY_LENGTH + 1];

	if (!channel || !key_template_expand(action->key_template, "", key))
		return;
	/* A session counts its own stop, as the last thing it does. */
	if (!channel->session->started && (occurrence->type != CONDITION_SESSION_STOPPED ||
					   occurrence->session != channel->session))
		return;
	if (shared_group_add(channel, key, action->amount, trigger, action))
		channel->drops[channel->keys.drop_reason]++;
}

static void notify(const struct trigger *trigger, const struct occurrence *occurrence)
{
	Rpc__Notification notification = RPC__NOTIFICATION__INIT;

	notification.trigger = wire_string(trigger->name);
	notification.owner_uid = trigger->owner.uid;
	notification.condition = (Rpc__ConditionType)occurrence->type;
	notification.fired_at = wall_clock_now();
	notification.value = (int64_t)occurrence->match;
	notification.missed = occurrence->skipped;
	if (occurrence->session)
		notification.session = occurrence->session->name;
	if (occurrence->process) {
		notification.pid = occurrence->process->pid;
		notification.process_name = wire_bytes(occurrence->process->name);
	}
	if (occurrence->type == CONDITION_MAP_VALUE_GE) {
		notification.channel = wire_string(trigger->condition.target.channel);
		notification.key = wire_bytes(trigger->condition.key);
		notification.value = trigger->crossing_value;
	}
	subscribers_notify(&trigger->registry->quotas, trigger->owner.realm, &notification);
}

static void run_action(struct rules *rules, const struct trigger *trigger,
		       const struct action *action, const struct occurrence *occurrence)
{
	if (action->type == ACTION_INCREMENT) {
		increment(trigger, action, occurrence);
	} else if (action->type == ACTION_NOTIFY) {
		notify(trigger, occurrence);
	} else {
		struct session *session = trigger_find_session(trigger, &action->target);

		if (session && (session->started == (action->type == ACTION_START_SESSION) ||
				!quota_check(session->receipt.account, RESOURCE_RULE_CHANGES, 1)))
			rules_set_started(rules, session, action->type == ACTION_START_SESSION,
					  occurrence->reply);
	}
}

/*
 * Deaths come by the thousand, and each can fire all of a user's triggers, so that work is bounded
 * for each turn of the loop. Charges the time since *@lap, and says whether any is left.
 */
static bool has_time(struct rules *rules, const struct trigger *trigger, uint64_t *lap)
{
	struct account *account = trigger->receipt.account;
	uint64_t limit = account_limit(account, RESOURCE_PLAN_TIME);

	if (account_is_administrators(account))
		return true;
	if (time_used_in(&account->firing, uv_now(rules->threshold_timer.loop)) / NS_PER_MS >=
	    limit)
		return !quota_deny(account, RESOURCE_PLAN_TIME, limit, 1);

	uint64_t now = processor_time_now();

	account->firing.spent += *lap ? now - *lap : 0;
	*lap = now;
	return true;
}

/* Triggers can start and stop each other's sessions without end, so each chain has a budget. */
#define FIRINGS_CAUSED_BY_ONE 256

/* No action adds or removes a session, channel or trigger, so a caller may be walking those. */
static void fire(struct rules *rules, struct trigger *trigger, const struct occurrence *occurrence)
{
	if (!rules->firing_depth)
		rules->caused_firings = 0;
	else if (++rules->caused_firings == FIRINGS_CAUSED_BY_ONE)
		log_warning("trigger '%s' is part of a loop, which was cut short", trigger->name);
	if (rules->caused_firings >= FIRINGS_CAUSED_BY_ONE)
		return;
	rules->firing_depth++;

	uint64_t firing = ++trigger->firing_count;
	uint64_t lap = 0;

	rules->registry->triggers_changed = true;
	for_each_action (action, trigger)
		if (action_runs_in(action, firing) > action_runs_in(action, firing - 1) &&
		    has_time(rules, trigger, &lap))
			run_action(rules, trigger, action, occurrence);
	rules->firing_depth--;
}

/* Starting or stopping a session again would change nothing, so that is done once. */
static void run_late_action(struct rules *rules, const struct trigger *trigger,
			    const struct action *action, uint64_t earlier_matches)
{
	uint64_t most = action->type == ACTION_NOTIFY ? MOST_NOTIFICATIONS_AT_ONCE : 1;
	uint64_t done = action_runs_in(action, earlier_matches);
	uint64_t due = action_runs_in(action, trigger->firing_count);
	uint64_t skipped = due - done > most ? due - done - most : 0;
	uint64_t lap = 0;

	for (done += skipped; done < due; skipped = 0) {
		/* Without the time for them all, the latest stands for the rest. */
		if (!has_time(rules, trigger, &lap)) {
			skipped += due - 1 - done;
			done = due - 1;
		}
		run_action(rules, trigger, action,
			   &(struct occurrence){ .type = CONDITION_EVENT_RULE_MATCHES,
						 .match = action_firing_of(action, ++done),
						 .skipped = skipped });
	}
}

/* A count can fall only if its values were lost, and it then goes on from where it is. */
static void fire_for_matches(struct rules *rules, struct trigger *trigger)
{
	uint64_t earlier = MIN(trigger->firing_count, trigger->match_count);

	trigger->firing_count = trigger->match_count;
	rules->registry->triggers_changed = true;
	rules->caused_firings = 0;
	rules->firing_depth++;
	for (size_t i = 0; i < trigger->late_action_count; i++)
		run_late_action(rules, trigger, &trigger->late_actions[i], earlier);
	rules->firing_depth--;
}

static bool is_concerned(const struct trigger *trigger, const struct occurrence *occurrence)
{
	if (trigger->condition.type != occurrence->type)
		return false;
	if (occurrence->type == CONDITION_PROCESS_EXITED)
		return realm_covers(trigger->owner.realm, occurrence->process->program->uid);
	return trigger->owner.realm == occurrence->session->owner.realm;
}

static bool is_met(const struct condition *condition, const struct occurrence *occurrence)
{
	if (occurrence->type == CONDITION_PROCESS_EXITED)
		return !*condition->process_name ||
		       pattern_matches(condition->process_name, occurrence->process->name);
	return !*condition->target.session ||
	       strcmp(condition->target.session, occurrence->session->name) == 0;
}

static void fire_all(struct rules *rules, const struct occurrence *occurrence)
{
	struct trigger *trigger;
	uint64_t lap = 0;

	cds_list_for_each_entry (trigger, &rules->registry->triggers, link)
		if (is_concerned(trigger, occurrence) && has_time(rules, trigger, &lap) &&
		    is_met(&trigger->condition, occurrence))
			fire(rules, trigger, occurrence);
}

/* The channel whose reads may fire @trigger; NULL if it is not of that kind. */
static const struct target *watched_target(const struct trigger *trigger)
{
	return trigger->condition.type == CONDITION_MAP_VALUE_GE ? &trigger->condition.target
								 : match_count_target(trigger);
}

static struct channel *watched_channel(const struct trigger *trigger)
{
	const struct target *target = watched_target(trigger);

	return target ? trigger_find_channel(trigger, target) : NULL;
}

/* With no look-up, since this is asked of every trigger for every channel. */
static bool watches(const struct trigger *trigger, const struct channel *channel)
{
	const struct target *target = watched_target(trigger);

	return target && trigger->owner.realm == channel->session->owner.realm &&
	       channel_is_target(channel, target);
}

/* Each channel once, however many triggers watch it. */
static void thresholds_check_session(struct rules *rules, const struct session *session)
{
	struct trigger *trigger;
	struct channel *channel;

	cds_list_for_each_entry (channel, &session->channels, link) {
		struct read_order order = { .purpose = READ_TO_CHECK, .channel_id = channel->id };

		cds_list_for_each_entry (trigger, &rules->registry->triggers, link) {
			if (watches(trigger, channel)) {
				/* If it fails, there is another check soon. */
				(void)reader_submit(rules->reader, session, &order, NULL);
				break;
			}
		}
	}
}

static void on_moved(struct scope_check *check, uid_t uid)
{
	generation_file_advance(caa_container_of(check, struct rules, scope_check)->generations,
				uid);
}

void rules_check_scopes(struct rules *rules)
{
	scopes_check(rules->registry, &rules->scope_check, SCOPE_TIME_AT_READ_NS);
	frozen_review(rules->registry);
}

static void on_tick(uv_timer_t *timer)
{
	struct rules *rules = timer->data;
	struct session *session;

	scopes_check(rules->registry, &rules->scope_check, SCOPE_TIME_AT_TICK_NS);
	cds_list_for_each_entry (session, &rules->registry->sessions, link)
		if (session->started)
			thresholds_check_session(rules, session);
}

static bool has_started_threshold(const struct registry *registry)
{
	const struct trigger *trigger;

	cds_list_for_each_entry (trigger, &registry->triggers, link) {
		const struct channel *channel = watched_channel(trigger);

		if (channel && channel->session->started)
			return true;
	}
	return false;
}

/* The timer runs only while a started session has something to check, so an idle daemon sleeps. */
static void thresholds_update_timer(struct rules *rules)
{
	uv_timer_t *timer = &rules->threshold_timer;

	if (!has_started_threshold(rules->registry) && !scopes_need_checks(rules->registry))
		uv_timer_stop(timer);
	else if (!uv_is_active((uv_handle_t *)timer))
		uv_timer_start(timer, on_tick, CHECK_INTERVAL_MS, CHECK_INTERVAL_MS);
}

/* A threshold is due when a read finds its key's total newly at or above it. */
static void thresholds_compare(void *context, const struct sample *sample, bool about_to_reset)
{
	struct rules *rules = context;
	const struct channel *channel = sample->channel;
	struct allowance allowance = allowance_begin(channel->receipt.account);
	struct trigger *trigger;

	cds_list_for_each_entry (trigger, &rules->registry->triggers, link) {
		const struct condition *condition = &trigger->condition;

		if (!watches(trigger, channel))
			continue;
		if (trigger->late_action_count) {
			trigger->match_count = match_count_of(sample);
			trigger->is_due = trigger->match_count != trigger->firing_count;
			continue;
		}

		const struct key *key = keys_find(&channel->keys, condition->key);

		if (!key || allowance_spend(&allowance, channel->keys.all.count))
			continue;

		int64_t total = sample_total(sample, key);

		if (total >= condition->threshold && trigger->crossed_in != channel->id) {
			trigger->is_due = true;
			trigger->crossing_value = total;
		}
		trigger->crossed_in =
			(about_to_reset ? 0 : total) >= condition->threshold ? channel->id : 0;
	}
}

static void thresholds_fire(void *context)
{
	struct rules *rules = context;
	struct trigger *trigger;

	cds_list_for_each_entry (trigger, &rules->registry->triggers, link) {
		if (!trigger->is_due)
			continue;
		trigger->is_due = false;
		if (trigger->late_action_count) {
			fire_for_matches(rules, trigger);
			continue;
		}
		fire(rules, trigger,
		     &(struct occurrence){
			     .type = CONDITION_MAP_VALUE_GE,
			     .session = trigger_find_session(trigger, &trigger->condition.target),
		     });
	}
}

void rules_init(struct rules *rules, uv_loop_t *loop, struct reader *reader,
		struct generation_file *generations)
{
	*rules = (struct rules){ .registry = reader->queues->registry,
				 .reader = reader,
				 .generations = generations,
				 .scope_check.moved = on_moved,
				 .task_log.queues = reader->queues };
	uv_timer_init(loop, &rules->threshold_timer);
	rules->threshold_timer.data = rules;
	reader->sampled = thresholds_compare;
	reader->settled = thresholds_fire;
	reader->context = rules;
}

/* A read reviews a channel's declarations, and finds how soon the next one is needed. */
static void review_soon(struct registry *registry, const realm_t *realm)
{
	struct session *session;
	struct channel *channel;

	cds_list_for_each_entry (session, &registry->sessions, link)
		cds_list_for_each_entry (channel, &session->channels, link)
			if ((!realm || session->owner.realm == *realm) &&
			    (channel->keys.table.schemas.count ||
			     keys_have_field_series(&channel->keys)))
				channel_read_within(channel, REVIEW_DELAY_MS);
}

void rules_changed(struct rules *rules, realm_t realm, struct pending_reply *reply)
{
	/* It exists, since it has paid for whatever changed. */
	quota_note_rule_change(account_get(&rules->registry->quotas, realm));
	rules->reader->journal->configuration.has_changed = true;
	rules->registry->triggers_changed = true;
	if (rules->registry->stopping)
		return;
	match_counts_update(rules->registry);
	scopes_review(rules->registry);
	task_log_update(&rules->task_log, reply);
	generation_file_advance(rules->generations, realm);
	if (realm == REALM_ADMINISTRATORS && !rules->defers_kernel_update)
		kernel_sources_update(rules->reader, reply);
	thresholds_update_timer(rules);
	review_soon(rules->registry, &realm);
}

void rules_resume(struct rules *rules)
{
	const struct session *session;

	/* The journal lacks the sites that processes have added, so those have to attach again. */
	cds_list_for_each_entry (session, &rules->registry->sessions, link)
		if (starts_with(session->name, DEFAULT_SESSION_PREFIX))
			generation_file_advance(rules->generations, session->owner.realm);
	rules_end_connection(rules, LOST_CONNECTION);
	task_log_resume(&rules->task_log);
	scopes_review(rules->registry);
	task_log_update(&rules->task_log, NULL);
	kernel_sources_update(rules->reader, NULL);
	thresholds_update_timer(rules);
	review_soon(rules->registry, NULL);
	reader_retire_all(rules->reader);
}

void rules_set_started(struct rules *rules, struct session *session, bool started,
		       struct pending_reply *reply)
{
	if (session->started == started)
		return;
	if (!started)
		rules_check_scopes(rules);
	else if (rules->registry->user_scopes && !scopes_need_checks(rules->registry))
		scopes_place_all(rules->registry); /* a move so far has cost no event */
	session->started = started;
	session->switched_at = registry_next_id(rules->registry);
	rules_changed(rules, session->owner.realm, reply);
	fire_all(rules,
		 &(struct occurrence){
			 .type = started ? CONDITION_SESSION_STARTED : CONDITION_SESSION_STOPPED,
			 .session = session,
			 .reply = reply,
		 });
	/* What was counted since the last check would otherwise go unnoticed. */
	if (!started)
		thresholds_check_session(rules, session);
}

void rules_start_among_others(struct rules *rules, struct session *session,
			      struct pending_reply *reply)
{
	rules->defers_kernel_update = true;
	rules_set_started(rules, session, true, reply);
	rules->defers_kernel_update = false;
}

void rules_destroy_session(struct rules *rules, struct session *session,
			   struct pending_reply *reply)
{
	realm_t realm = session->owner.realm;

	rules_set_started(rules, session, false, reply);
	session_free(session);
	rules_changed(rules, realm, reply);
}

void rules_end_connection(struct rules *rules, uint64_t connection)
{
	struct trigger *trigger;
	struct trigger *next_trigger;
	struct session *session;
	struct session *next_session;
	bool had_triggers = false;
	realm_t realm = 0;

	cds_list_for_each_entry_safe (session, next_session, &rules->registry->sessions, link)
		if (session->provenance.connection == connection)
			rules_destroy_session(rules, session, NULL);
	cds_list_for_each_entry_safe (trigger, next_trigger, &rules->registry->triggers, link) {
		if (trigger->provenance.connection != connection)
			continue;
		/* A lost connection stands for those of several users. */
		if (had_triggers && realm != trigger->owner.realm)
			rules_changed(rules, realm, NULL);
		had_triggers = true;
		realm = trigger->owner.realm;
		trigger_free(trigger);
	}
	if (had_triggers)
		rules_changed(rules, realm, NULL);
}

void rules_note_exit(struct rules *rules, const struct process *process)
{
	fire_all(rules,
		 &(struct occurrence){ .type = CONDITION_PROCESS_EXITED, .process = process });
}
