/*
 * Descriptors parked in systemd's descriptor store while both daemons restart.
 *
 * Normally each daemon keeps the other's descriptors open. `systemctl restart` stops both at once,
 * so the session daemon parks them here as it exits, and its successor takes them back. systemd
 * keeps them only if the unit is to start again.
 *
 * The store takes a message and a search for each descriptor, so it is given only a socket that has
 * them all in flight. Each packet holds a version and feature bits. Its first descriptor is a file
 * of framed Parts (consumer.proto), and the others are those Parts', in order.
 */
#pragma once

#include "sessiond/consumer/held-fds.h"

/* While the processes still have their pidfds. True if there was something, and all was parked. */
bool fd_store_save(const struct held_fds *held);

/* Moves the parked descriptors into @held, except those that the consumer has already returned. */
void fd_store_restore(struct held_fds *held);
