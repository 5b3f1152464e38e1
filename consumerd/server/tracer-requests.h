/* The slow part of the two requests about tracers, for a worker. Each gives NULL without memory. */
#pragma once

#include "consumerd/server/peer.h"
#include "proto/connection.h"

struct packet *request_find_events(const Consumer__Request *request, struct peer_host *host);

/* Leaves in *@created a tracer for the registry, and in *@retired a source to discard. */
struct packet *request_set_tracer(const Consumer__Request *request, struct peer_host *host,
				  uint32_t cpu_count, struct source **created,
				  struct source **retired);
