#include "sessiond/sockets/turns.h"

#include "base/clock.h"
#include "sessiond/model/quota.h"
#include "sessiond/sockets/listener.h"

#define SLICE_NS 10000000
#define LONG_REQUEST_NS 50000000

void turns_init(struct turns *turns, uv_loop_t *loop)
{
	uv_timer_init(loop, &turns->timer);
	turns->timer.data = turns;
	CDS_INIT_LIST_HEAD(&turns->accounts);
}

/* The loop's clock stands still during a turn, and a whole slice is enough to move it. */
static bool has_time(const struct turns *turns, struct account *account)
{
	uint64_t now = uv_now(turns->timer.loop);

	if (account->turn != now) {
		account->turn = now;
		account->turn_time = 0;
	}
	return account->turn_time < SLICE_NS && now >= account->rests_until;
}

static void serve(struct peer *peer)
{
	struct account *account = peer->account;
	uint64_t began_at = processor_time_now();

	connection_deliver(&peer->connection);

	uint64_t spent = processor_time_now() - began_at;

	account->turn_time += spent;
	if (spent > LONG_REQUEST_NS && !account_is_administrators(account))
		account->rests_until = (uv_hrtime() + spent) / NS_PER_MS;
}

void turns_leave(struct peer *peer)
{
	if (cds_list_empty(&peer->waiting_link))
		return;
	cds_list_del_init(&peer->waiting_link);
	if (cds_list_empty(&peer->account->waiting))
		cds_list_del_init(&peer->account->waiting_link);
	connection_release(&peer->connection);
}

static void on_turn(uv_timer_t *timer)
{
	struct turns *turns = timer->data;
	struct account *account;
	struct account *next;

	cds_list_for_each_entry_safe (account, next, &turns->accounts, waiting_link) {
		while (!cds_list_empty(&account->waiting) && has_time(turns, account)) {
			struct peer *peer =
				cds_list_first_entry(&account->waiting, struct peer, waiting_link);

			turns_leave(peer);
			serve(peer);
		}
	}
	if (cds_list_empty(&turns->accounts))
		uv_timer_stop(timer);
}

void turns_take(struct turns *turns, struct peer *peer)
{
	struct account *account = peer->account;

	if (cds_list_empty(&account->waiting)) {
		if (has_time(turns, account)) {
			serve(peer);
			return;
		}
		cds_list_add_tail(&account->waiting_link, &turns->accounts);
	}
	connection_hold(&peer->connection);
	cds_list_add_tail(&peer->waiting_link, &account->waiting);
	if (!uv_is_active((uv_handle_t *)&turns->timer))
		uv_timer_start(&turns->timer, on_turn, 1, 1);
}
