/* The session daemon at the other end of a connection: runs its requests, and replies. */
#pragma once

#include "consumerd/bpf/knowledge.h"
#include "consumerd/connection.h"
#include "consumerd/registry.h"
#include "consumerd/source/segment-source.h"
#include "proto/fd-bundle.h"

/* What outlives a peer. */
struct peer_host {
	uv_loop_t *loop;
	struct registry *registry;
	struct mapping_allowance mappings;
	struct knowledge knowledge;
	uint64_t instance; /* 0 until it is first asked for */

	/* The peer is gone, by a request to shut down or otherwise, and frees itself. */
	void (*peer_left)(struct peer_host *host, bool shut_down);
};

struct peer {
	struct peer_host *host;
	struct connection *connection; /* NULL once closed */
	uint32_t cpu_count;            /* 0 before Hello */
	size_t references;             /* its connection and its jobs */
	struct fd_bundle arriving;
	bool reports_leaving;
};

/* Takes @socket, also on failure. */
int peer_new(struct peer_host *host, int socket, struct peer **out);

/* Hangs up without calling peer_left(). Requests that are under way get no reply. */
void peer_close(struct peer *peer);
