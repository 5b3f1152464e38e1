#include "sessiond/rules/firing.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "proto/message.h"
#include "rules/key-template.h"
#include "rules/pattern.h"
#include "sessiond/model/quota.h"
#include "sessiond/rules/rules.h"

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
	if (channel_add_shared(channel, key, action->amount))
		channel->drops[channel->keys.drop_reason]++;
}

static void notify(struct daemon *daemon, const struct trigger *trigger,
		   const struct occurrence *occurrence)
{
	Rpc__Notification notification = RPC__NOTIFICATION__INIT;

	notification.trigger = wire_string(trigger->name);
	notification.owner_uid = trigger->owner.uid;
	notification.condition = (Rpc__ConditionType)occurrence->type;
	notification.fired_at = wall_clock_now();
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
	clients_notify(daemon, trigger->owner.realm, &notification);
}

static void run_action(struct daemon *daemon, const struct trigger *trigger,
		       const struct action *action, const struct occurrence *occurrence)
{
	if (action->type == ACTION_INCREMENT) {
		increment(trigger, action, occurrence);
	} else if (action->type == ACTION_NOTIFY) {
		notify(daemon, trigger, occurrence);
	} else {
		struct session *session = trigger_find_session(trigger, &action->target);

		if (session && (session->started == (action->type == ACTION_START_SESSION) ||
				!quota_check(session->receipt.account, RESOURCE_RULE_CHANGES, 1)))
			rules_set_started(daemon, session, action->type == ACTION_START_SESSION,
					  occurrence->client);
	}
}

/*
 * Deaths come by the thousand, and each can fire all of a user's triggers, so that work is bounded
 * for each turn of the loop. Charges the time since *@lap, and says whether any is left.
 */
static bool has_time(struct daemon *daemon, const struct trigger *trigger, uint64_t *lap)
{
	struct account *account = trigger->receipt.account;
	uint64_t limit = account_limit(account, RESOURCE_PLAN_TIME);

	if (account_is_administrators(account))
		return true;
	if (account->firing_turn != uv_now(&daemon->loop)) {
		account->firing_turn = uv_now(&daemon->loop);
		account->firing_time = 0;
	}
	if (account->firing_time / 1000000 >= limit)
		return !quota_deny(account, RESOURCE_PLAN_TIME, limit, 1);

	uint64_t now = processor_time_now();

	account->firing_time += *lap ? now - *lap : 0;
	*lap = now;
	return true;
}

/* Triggers can start and stop each other's sessions without end, so each chain has a budget. */
#define FIRINGS_CAUSED_BY_ONE 256

void firing_fire(struct daemon *daemon, struct trigger *trigger,
		 const struct occurrence *occurrence)
{
	if (!daemon->firing_depth)
		daemon->caused_firings = 0;
	else if (++daemon->caused_firings == FIRINGS_CAUSED_BY_ONE)
		log_warning("trigger '%s' is part of a loop, which was cut short", trigger->name);
	if (daemon->caused_firings >= FIRINGS_CAUSED_BY_ONE)
		return;
	daemon->firing_depth++;

	uint64_t firing = ++trigger->firing_count;
	uint64_t lap = 0;

	daemon->registry.triggers_changed = true;
	for_each_action (action, trigger)
		if (action_is_due(action, firing) && has_time(daemon, trigger, &lap))
			run_action(daemon, trigger, action, occurrence);
	daemon->firing_depth--;
}

static bool is_concerned(const struct trigger *trigger, const struct occurrence *occurrence)
{
	if (trigger->condition.type != occurrence->type)
		return false;
	if (occurrence->process)
		return realm_covers(trigger->owner.realm, occurrence->process->program->uid);
	return trigger->owner.realm == occurrence->session->owner.realm;
}

static bool is_met(const struct condition *condition, const struct occurrence *occurrence)
{
	if (occurrence->process)
		return !*condition->process_name ||
		       pattern_matches(condition->process_name, occurrence->process->name);
	return !*condition->target.session ||
	       strcmp(condition->target.session, occurrence->session->name) == 0;
}

void firing_fire_all(struct daemon *daemon, const struct occurrence *occurrence)
{
	struct trigger *trigger;
	uint64_t lap = 0;

	cds_list_for_each_entry (trigger, &daemon->registry.triggers, link)
		if (is_concerned(trigger, occurrence) && has_time(daemon, trigger, &lap) &&
		    is_met(&trigger->condition, occurrence))
			firing_fire(daemon, trigger, occurrence);
}
