#include "sessiond/sockets/unread.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/scoped.h"
#include "sessiond/sockets/listener.h"

#define FIRST_DELAY_MS 4
#define LONGEST_DELAY_MS 4096

struct reply {
	struct cds_list_head link;
	int socket;
	struct receipt connection;
	struct receipt descriptors;
};

void unread_init(struct unread *unread, uv_loop_t *loop)
{
	uv_timer_init(loop, &unread->timer);
	unread->timer.data = unread;
	CDS_INIT_LIST_HEAD(&unread->replies);
}

static bool has_unread_bytes(int socket)
{
	int count;

	return ioctl(socket, SIOCOUTQ, &count) == 0 && count > 0;
}

static void forget(struct unread *unread, bool all)
{
	struct reply *reply;
	struct reply *next;

	cds_list_for_each_entry_safe (reply, next, &unread->replies, link) {
		if (!all && has_unread_bytes(reply->socket))
			continue;
		close(reply->socket);
		quota_refund(&reply->connection);
		quota_refund(&reply->descriptors);
		cds_list_del(&reply->link);
		free(reply);
	}
}

void unread_clear(struct unread *unread)
{
	forget(unread, true);
	uv_timer_stop(&unread->timer);
}

static void on_timer(uv_timer_t *timer)
{
	struct unread *unread = timer->data;

	forget(unread, false);
	if (unread->delay_ms < LONGEST_DELAY_MS)
		unread->delay_ms *= 2;
	if (!cds_list_empty(&unread->replies))
		uv_timer_start(timer, on_timer, unread->delay_ms, 0);
}

int unread_check(const struct peer *peer, size_t count)
{
	return quota_check(peer->account, RESOURCE_UNREAD_DESCRIPTORS, count);
}

void unread_note(struct peer *peer, size_t count)
{
	struct account *account = peer->account;
	struct unread *unread = &peer->listener->unread;

	if (account_is_administrators(account) || !has_unread_bytes(peer->connection.fd))
		return;

	AUTO_CLOSE int socket = fcntl(peer->connection.fd, F_DUPFD_CLOEXEC, 0);
	struct reply *reply = socket >= 0 ? calloc(1, sizeof(*reply)) : NULL;

	if (!reply)
		return;
	reply->socket = take_fd(&socket);
	quota_force(&reply->connection, account, peer->receipt.resource, 1);
	quota_force(&reply->descriptors, account, RESOURCE_UNREAD_DESCRIPTORS, count);
	cds_list_add_tail(&reply->link, &unread->replies);
	if (unread->delay_ms != FIRST_DELAY_MS || !uv_is_active((uv_handle_t *)&unread->timer)) {
		unread->delay_ms = FIRST_DELAY_MS;
		uv_timer_start(&unread->timer, on_timer, FIRST_DELAY_MS, 0);
	}
}
