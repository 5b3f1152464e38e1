/*
 * The server is the consumer's main loop. It accepts one session daemon at a time as its peer, and
 * keeps the sources from one to the next, until it is told to stop.
 */
#pragma once

#include <stdbool.h>

/* Call first of all: a signal to stop then waits until the server can act on it. */
void server_hold_signals(void);

/* @listener is borrowed. An @ephemeral server stops when its first peer leaves. 0 or -errno. */
int server_run(int listener, bool ephemeral);
