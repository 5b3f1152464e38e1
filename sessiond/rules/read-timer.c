#include "sessiond/rules/read-timer.h"

/* After a read that fails. One that works says when the next is due. */
#define RETRY_MS 5000

static void read_channel(struct rules *rules, struct channel *channel, uint64_t now)
{
	struct read_order order = { .purpose = READ_TO_CHECK, .channel_id = channel->id };

	channel->room.read_at = now + RETRY_MS;
	if (channel->room.needs_new_plans) {
		channel->room.needs_new_plans = false;
		rules_changed(rules, channel->session->owner.realm, NULL);
	}
	(void)reader_submit(rules->reader, channel->session, &order, NULL);
}

static void on_due(uv_timer_t *handle)
{
	struct read_timer *timer = handle->data;
	struct registry *registry = timer->rules->registry;
	uint64_t now = monotonic_ms_now();
	struct session *session;
	struct channel *channel;

	timer->due = UINT64_MAX;
	if (registry->stopping)
		return;
	cds_list_for_each_entry (session, &registry->sessions, link) {
		cds_list_for_each_entry (channel, &session->channels, link) {
			if (channel->room.read_at <= now)
				read_channel(timer->rules, channel, now);
			read_timer_advance(timer, channel->room.read_at);
		}
	}
}

void read_timer_init(struct read_timer *timer, uv_loop_t *loop, struct rules *rules)
{
	*timer = (struct read_timer){ .rules = rules, .due = UINT64_MAX };
	uv_timer_init(loop, &timer->timer);
	uv_unref((uv_handle_t *)&timer->timer);
	timer->timer.data = timer;
}

void read_timer_advance(struct read_timer *timer, uint64_t at)
{
	if (at >= timer->due)
		return;

	uint64_t now = monotonic_ms_now();

	timer->due = at;
	/* The loop's own clock may be a little behind. */
	uv_timer_start(&timer->timer, on_due, (at > now ? at - now : 0) + 1, 0);
}
