#include "sessiond/sockets/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/scoped.h"

#define ACCEPTS_PER_TURN 16
#define PAUSE_MS 100

static void on_frame_ready(struct connection *connection)
{
	struct peer *peer = (struct peer *)connection;

	turns_take(peer->listener->turns, peer);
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
	struct ucred credentials;
	socklen_t size = sizeof(credentials);

	if (!allocated || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0 ||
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
	peer->connection.frame_ready = on_frame_ready;

	int err = quota_charge(&peer->receipt, peer->account, listener->service->resource, 1);

	if (err) {
		if (err == -EDQUOT)
			listener->service->turn_away(peer);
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

int listener_start(struct listener *listener, uv_loop_t *loop, int fd,
		   const struct service *service, struct turns *turns, void *owner)
{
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
	listener->turns = turns;
	unread_init(&listener->unread, loop);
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
		turns_leave(peer);
	}
	unread_clear(&listener->unread);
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
