/* Knowing which process a peer is, and when it dies. Only its pidfd says so; a socket does not. */
#pragma once

#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/process.h"
#include "sessiond/sockets/listener.h"

/*
 * The process that @peer is while it runs the program image with @token, which now has @program.
 * Ends an earlier one with its PID. -ESRCH if the peer has gone.
 */
int watch_process(struct daemon *daemon, const struct peer *peer, uint64_t token,
		  struct program *program, struct process **process);

/* For a process that an earlier daemon knew. Takes @pidfd. */
int watch_start(struct daemon *daemon, struct process *process, int pidfd);

/* It borrows the pidfd of a process that is being watched. */
struct fd_bundle watch_bundle(const struct process *process);

/* Gives a new consumer every pidfd to keep. */
void watch_refill(struct daemon *daemon);

/* Without waiting for the loop to notice. */
void watch_end_the_dead(struct daemon *daemon);

void watch_cancel_all(struct daemon *daemon);
