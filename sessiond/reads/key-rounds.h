/*
 * A read for totals that meets many new keys learns them first, a budget at a time, and the loop
 * serves others between the rounds. The consumer can then sum those sources too.
 */
#pragma once

#include "sessiond/lifecycle/daemon.h"
#include "sessiond/reads/request.h"

/* A few milliseconds of work. A segment's keys come together, so a round can have more. */
#define KEYS_PER_ROUND 32768

/*
 * Learns from a @reply that has only keys. If that postponed any sources, fills the empty @next
 * with the round that asks for theirs.
 */
int key_round_conclude(struct daemon *daemon, const Consumer__Reply *reply,
		       struct read_request *next);
