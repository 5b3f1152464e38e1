#include "sessiond/model/counter.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "proto/key-template.h"
#include "proto/scoped.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/trigger.h"

DEFINE_AUTO(counter, counter_free)

static struct counter *find(struct channel *channel, const struct counter *like)
{
	struct source *source;

	cds_list_for_each_entry (source, &channel->sources, link) {
		struct counter *counter = counter_of(source);

		if (!source->ended && counter->event == like->event &&
		    counter->scope_pid == like->scope_pid &&
		    counter->trigger_id == like->trigger_id &&
		    counter->action_index == like->action_index &&
		    strcmp(counter->key_text, like->key_text) == 0)
			return counter;
	}
	return NULL;
}

static int create(struct channel *channel, const struct counter *like)
{
	AUTO(counter) counter = malloc(sizeof(*counter));

	if (!counter)
		return -ENOMEM;
	*counter = *like;

	int err = channel_add_source(channel, &counter->source, SOURCE_COUNTER);

	if (!err && *counter->key_text)
		err = keys_admit_fixed(&channel->keys, counter->key_text, &counter->key);
	if (err && err != -ENOSPC)
		return err;
	(void)TAKE(counter);
	return 0;
}

static int want(struct channel *channel, struct trigger *trigger, const struct action *action)
{
	const struct rule *rule = &trigger->condition.rule;
	struct counter like = {
		.event = pmu_event_find(rule->name),
		.scope_pid = rule->scope_pid,
		.from_exec = rule->from_exec,
		.wanted = true,
	};

	if (!channel->config.per_event) {
		like.trigger_id = trigger->id;
		like.action_index = action - trigger->actions;
	}
	if (!key_template_expand(action->key_template, rule->name, like.key_text))
		like.key_text[0] = '\0';

	struct counter *counter = find(channel, &like);

	if (!counter)
		return create(channel, &like);
	counter->wanted = true;
	return 0;
}

static int want_for_trigger(struct session *session, struct trigger *trigger)
{
	bool bound = false;

	for_each_action (action, trigger) {
		struct channel *channel = trigger_find_started_channel(trigger, &action->target);

		if (!channel || channel->session != session)
			continue;
		int err = want(channel, trigger, action);

		if (err)
			return err;
		bound = true;
	}
	/* After a stop and a start, waiting for a second exec would give a false 0. */
	if (bound)
		trigger->condition.rule.from_exec = false;
	return 0;
}

int counters_update(struct session *session)
{
	struct trigger *trigger;
	struct channel *channel;
	struct source *source;
	int err = 0;

	cds_list_for_each_entry (trigger, &session->registry->triggers, link)
		if (!err && trigger_has_rule(trigger, RULE_KERNEL_PMU))
			err = want_for_trigger(session, trigger);
	cds_list_for_each_entry (channel, &session->channels, link) {
		if (channel->config.type != CHANNEL_KERNEL)
			continue;
		cds_list_for_each_entry (source, &channel->sources, link) {
			source->ended |= !err && !counter_of(source)->wanted;
			counter_of(source)->wanted = false;
		}
	}
	return err;
}

void counter_fail(struct counter *counter, const char *why)
{
	counter->state = COUNTER_FAILED;
	free(counter->failure);
	counter->failure = strdup(why);
	if (counter->key)
		key_set_note(counter->key, why);
}

void counter_annotate_key(const struct counter *counter, const struct reading *reading)
{
	struct key *key = counter->key;
	char note[64];

	if (!key || reading->is_unopened)
		return;
	key->has_counted |= reading->time_running || !reading->time_enabled;
	if (reading->time_running < reading->time_enabled) {
		snprintf(note, sizeof(note), "shared the PMU, and ran %.1f%% of the time",
			 100.0 * (double)reading->time_running / (double)reading->time_enabled);
		key_set_note(key, note);
	} else if (reading->user_only) {
		key_set_note(key, "user space only");
	}
}

void counter_free(struct counter *counter)
{
	channel_remove_source(&counter->source);
	cells_clear(&counter->last_reading);
	free(counter->failure);
	free(counter);
}
