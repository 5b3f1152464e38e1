#include "sessiond/rules/thresholds.h"

#include <string.h>

#include "sessiond/model/quota.h"
#include "sessiond/model/trigger.h"
#include "sessiond/reads/read-job.h"
#include "sessiond/rules/firing.h"

#define CHECK_INTERVAL_MS 250

static struct channel *watched_channel(const struct trigger *trigger)
{
	if (trigger->condition.type != CONDITION_MAP_VALUE_GE)
		return NULL;
	return trigger_find_channel(trigger, &trigger->condition.target);
}

/* With no look-up, since this is asked of every trigger for every channel. */
static bool watches(const struct trigger *trigger, const struct channel *channel)
{
	const struct target *target = &trigger->condition.target;

	return trigger->condition.type == CONDITION_MAP_VALUE_GE &&
	       trigger->owner.realm == channel->session->owner.realm &&
	       target->channel_type == channel->config.type &&
	       strcmp(target->channel, channel->name) == 0 &&
	       strcmp(target->session, channel->session->name) == 0;
}

/* Each channel once, however many triggers watch it. */
void thresholds_check_session(struct daemon *daemon, const struct session *session)
{
	struct trigger *trigger;
	struct channel *channel;

	cds_list_for_each_entry (channel, &session->channels, link) {
		struct read_order order = { .purpose = READ_TO_CHECK, .channel_id = channel->id };

		cds_list_for_each_entry (trigger, &daemon->registry.triggers, link) {
			if (watches(trigger, channel)) {
				/* If it fails, there is another check soon. */
				(void)read_job_submit(daemon, session, &order, NULL);
				break;
			}
		}
	}
}

static void on_tick(uv_timer_t *timer)
{
	struct daemon *daemon = timer->data;
	struct session *session;

	cds_list_for_each_entry (session, &daemon->registry.sessions, link)
		if (session->started)
			thresholds_check_session(daemon, session);
}

void thresholds_update_timer(struct daemon *daemon)
{
	uv_timer_t *timer = &daemon->threshold_timer;
	struct trigger *trigger;

	cds_list_for_each_entry (trigger, &daemon->registry.triggers, link) {
		const struct channel *channel = watched_channel(trigger);

		if (!channel || !channel->session->started)
			continue;
		if (!uv_is_active((uv_handle_t *)timer))
			uv_timer_start(timer, on_tick, CHECK_INTERVAL_MS, CHECK_INTERVAL_MS);
		return;
	}
	uv_timer_stop(timer);
}

void thresholds_compare(struct daemon *daemon, const struct sample *sample, bool about_to_reset)
{
	const struct channel *channel = sample->channel;
	struct allowance allowance = allowance_begin(channel->receipt.account);
	struct trigger *trigger;

	cds_list_for_each_entry (trigger, &daemon->registry.triggers, link) {
		const struct condition *condition = &trigger->condition;

		if (!watches(trigger, channel))
			continue;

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

void thresholds_fire(struct daemon *daemon)
{
	struct trigger *trigger;

	cds_list_for_each_entry (trigger, &daemon->registry.triggers, link) {
		if (!trigger->is_due)
			continue;
		trigger->is_due = false;
		firing_fire(daemon, trigger,
			    &(struct occurrence){
				    .type = CONDITION_MAP_VALUE_GE,
				    .session = trigger_find_session(trigger,
								    &trigger->condition.target),
			    });
	}
}
