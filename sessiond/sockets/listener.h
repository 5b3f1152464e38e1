/* Accepts connections, learns from the kernel who is behind each, and limits them per user. */
#pragma once

#include <sys/types.h>
#include <urcu/list.h>
#include <uv.h>

#include "proto/connection.h"
#include "sessiond/model/quota.h"
#include "sessiond/sockets/turns.h"
#include "sessiond/sockets/unread.h"

/* The first member of what a service keeps for a connection. */
struct peer {
	struct connection connection;
	struct listener *listener;
	struct cds_list_head link;
	struct cds_list_head waiting_link;
	struct account *account;
	struct receipt receipt;
	struct receipt buffers;
	uid_t uid;
	gid_t gid;
	pid_t pid;
};

struct service {
	size_t peer_size;
	struct connection_handler handler; /* whose `closed` has to end in peer_free() */

	enum resource resource; /* that each connection takes one of */

	/* Who pays for the peer; NULL if memory runs out. */
	struct account *(*identify)(struct peer *peer);

	/* Tells a peer that its user has too many connections. It is then closed. */
	void (*turn_away)(struct peer *peer);
};

struct listener {
	uv_poll_t poll;
	uv_timer_t pause;
	int fd;
	const struct service *service;
	bool is_failing;
	struct turns *turns;
	struct unread unread;
	struct cds_list_head peers;
	void *owner;
};

/* Takes @fd. */
int listener_start(struct listener *listener, uv_loop_t *loop, int fd,
		   const struct service *service, struct turns *turns, void *owner);

/* Closes the peers too. Does nothing to a zeroed listener. */
void listener_stop(struct listener *listener);

bool peer_is_in_group(const struct peer *peer, gid_t group);
void peer_free(struct peer *peer);
