#include "sessiond/sockets/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/scoped.h"

#define ACCEPTS_PER_TURN 16
#define PAUSE_MS 100

#define SLICE_NS 10000000
#define LONG_REQUEST_NS 50000000

/* Between two looks at the unread replies. */
#define FIRST_DELAY_MS 4
#define LONGEST_DELAY_MS 4096

struct unread_reply {
	struct cds_list_head link;
	int socket;
	struct receipt connection;
	struct receipt descriptors;
};

void scheduler_init(struct scheduler *scheduler, uv_loop_t *loop)
{
	uv_timer_init(loop, &scheduler->timer);
	scheduler->timer.data = scheduler;
	CDS_INIT_LIST_HEAD(&scheduler->accounts);
}

/* The loop's clock stands still during a turn, and a whole slice is enough to move it. */
static bool has_time(const struct scheduler *scheduler, struct account *account)
{
	uint64_t now = uv_now(scheduler->timer.loop);

	return time_used_in(&account->requests, now) < SLICE_NS && now >= account->throttled_until;
}

static void serve(struct peer *peer)
{
	struct account *account = peer->account;
	uint64_t began_at = processor_time_now();

	connection_deliver(&peer->connection);

	uint64_t spent = processor_time_now() - began_at;

	account->requests.spent += spent;
	if (spent > LONG_REQUEST_NS && !account_is_administrators(account))
		account->throttled_until = (uv_hrtime() + spent) / NS_PER_MS;
}

/* Lets a peer that waits go, without its frame. */
static void unschedule(struct peer *peer)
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
	struct scheduler *scheduler = timer->data;
	struct account *account;
	struct account *next;

	cds_list_for_each_entry_safe (account, next, &scheduler->accounts, waiting_link) {
		while (!cds_list_empty(&account->waiting) && has_time(scheduler, account)) {
			struct peer *peer =
				cds_list_first_entry(&account->waiting, struct peer, waiting_link);

			unschedule(peer);
			serve(peer);
		}
	}
	if (cds_list_empty(&scheduler->accounts))
		uv_timer_stop(timer);
}

/* Has the peer's frame delivered, now or later. */
static void schedule(struct connection *connection)
{
	struct peer *peer = (struct peer *)connection;
	struct scheduler *scheduler = peer->listener->scheduler;
	struct account *account = peer->account;

	if (cds_list_empty(&account->waiting)) {
		if (has_time(scheduler, account)) {
			serve(peer);
			return;
		}
		cds_list_add_tail(&account->waiting_link, &scheduler->accounts);
	}
	connection_hold(&peer->connection);
	cds_list_add_tail(&peer->waiting_link, &account->waiting);
	if (!uv_is_active((uv_handle_t *)&scheduler->timer))
		uv_timer_start(&scheduler->timer, on_turn, 1, 1);
}

static bool has_unread_bytes(int socket)
{
	int count;

	return ioctl(socket, SIOCOUTQ, &count) == 0 && count > 0;
}

static void forget_replies(struct listener *listener, bool all)
{
	struct unread_reply *reply;
	struct unread_reply *next;

	cds_list_for_each_entry_safe (reply, next, &listener->unread_replies, link) {
		if (!all && has_unread_bytes(reply->socket))
			continue;
		close(reply->socket);
		quota_refund(&reply->connection);
		quota_refund(&reply->descriptors);
		cds_list_del(&reply->link);
		free(reply);
	}
}

static void on_unread_timer(uv_timer_t *timer)
{
	struct listener *listener = timer->data;

	forget_replies(listener, false);
	if (listener->unread_delay_ms < LONGEST_DELAY_MS)
		listener->unread_delay_ms *= 2;
	if (!cds_list_empty(&listener->unread_replies))
		uv_timer_start(timer, on_unread_timer, listener->unread_delay_ms, 0);
}

void peer_charge_unread_fds(struct peer *peer, size_t count)
{
	struct account *account = peer->account;
	struct listener *listener = peer->listener;

	if (account_is_administrators(account) || !has_unread_bytes(peer->connection.fd))
		return;

	AUTO_CLOSE int socket = fcntl(peer->connection.fd, F_DUPFD_CLOEXEC, 0);
	struct unread_reply *reply = socket >= 0 ? calloc(1, sizeof(*reply)) : NULL;

	if (!reply)
		return;
	reply->socket = take_fd(&socket);
	quota_force(&reply->connection, account, peer->receipt.resource, 1);
	quota_force(&reply->descriptors, account, RESOURCE_UNREAD_DESCRIPTORS, count);
	cds_list_add_tail(&reply->link, &listener->unread_replies);
	if (listener->unread_delay_ms != FIRST_DELAY_MS ||
	    !uv_is_active((uv_handle_t *)&listener->unread_timer)) {
		listener->unread_delay_ms = FIRST_DELAY_MS;
		uv_timer_start(&listener->unread_timer, on_unread_timer, FIRST_DELAY_MS, 0);
	}
}

static int check_buffers(const struct connection *connection, size_t size)
{
	return quota_check(((const struct peer *)connection)->account, RESOURCE_BUFFER_MEMORY,
			   size);
}

static void charge_buffers(struct connection *connection, size_t size)
{
	struct peer *peer = (struct peer *)connection;

	quota_refund(&peer->buffers);
	if (size)
		quota_force(&peer->buffers, peer->account, RESOURCE_BUFFER_MEMORY, size);
}

static const struct connection_meter meter = { .check = check_buffers, .update = charge_buffers };

static void admit(struct listener *listener, int accepted)
{
	AUTO_CLOSE int fd = accepted;
	AUTO_FREE struct peer *allocated = calloc(1, listener->service->peer_size);
	struct ucred credentials = socket_peer(fd);

	if (!allocated || credentials.pid < 0 ||
	    connection_open(&allocated->connection, listener->poll.loop, fd,
			    &listener->service->handler))
		return;
	take_fd(&fd);

	struct peer *peer = TAKE(allocated);

	peer->listener = listener;
	peer->uid = credentials.uid;
	peer->gid = credentials.gid;
	peer->pid = credentials.pid;
	cds_list_add_tail(&peer->link, &listener->peers);
	CDS_INIT_LIST_HEAD(&peer->waiting_link);
	peer->account = listener->service->identify(peer);
	peer->connection.meter = peer->account ? &meter : NULL;
	peer->connection.frame_ready = schedule;

	int err = quota_charge(&peer->receipt, peer->account, listener->service->resource, 1);

	if (err) {
		if (err == -EDQUOT)
			listener->service->reject(peer);
		connection_close(&peer->connection);
	} else {
		connection_poke(&peer->connection);
	}
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void on_pause_over(uv_timer_t *timer)
{
	struct listener *listener = timer->data;

	uv_poll_start(&listener->poll, UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
	struct listener *listener = poll->data;

	(void)status;
	(void)events;
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd >= 0) {
			listener->is_failing = false;
			admit(listener, fd);
			continue;
		}
		if (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR)
			return;
		/* The peer stays in the backlog, where it would keep the loop spinning. */
		if (!listener->is_failing)
			log_warning("cannot accept connections for now: %m");
		listener->is_failing = true;
		uv_poll_stop(poll);
		uv_timer_start(&listener->pause, on_pause_over, PAUSE_MS, 0);
		return;
	}
}

int listener_start(struct listener *listener, int fd, const struct service *service,
		   struct scheduler *scheduler, void *owner)
{
	uv_loop_t *loop = scheduler->timer.loop;
	int err = uv_poll_init(loop, &listener->poll, fd);

	if (err) {
		close(fd);
		return err;
	}
	uv_timer_init(loop, &listener->pause);
	listener->poll.data = listener;
	listener->pause.data = listener;
	listener->fd = fd;
	listener->service = service;
	listener->scheduler = scheduler;
	uv_timer_init(loop, &listener->unread_timer);
	listener->unread_timer.data = listener;
	CDS_INIT_LIST_HEAD(&listener->unread_replies);
	listener->owner = owner;
	CDS_INIT_LIST_HEAD(&listener->peers);
	return uv_poll_start(&listener->poll, UV_READABLE, on_connection);
}

void listener_stop(struct listener *listener)
{
	struct peer *peer;

	if (!listener->service)
		return;
	uv_close((uv_handle_t *)&listener->poll, NULL);
	uv_close((uv_handle_t *)&listener->pause, NULL);
	close(listener->fd);
	cds_list_for_each_entry (peer, &listener->peers, link) {
		connection_close(&peer->connection);
		unschedule(peer);
	}
	forget_replies(listener, true);
	uv_timer_stop(&listener->unread_timer);
}

bool peer_is_in_group(const struct peer *peer, gid_t group)
{
	socklen_t size = 0;

	if (peer->gid == group)
		return true;
	/* Asked with no room, it says how much it needs. */
	if (getsockopt(peer->connection.fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 ||
	    errno != ERANGE)
		return false;

	AUTO_FREE gid_t *groups = malloc(size);

	if (!groups ||
	    getsockopt(peer->connection.fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == group)
			return true;
	return false;
}

void peer_free(struct peer *peer)
{
	cds_list_del(&peer->link);
	quota_refund(&peer->receipt);
	free(peer);
}
