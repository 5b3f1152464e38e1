/*
 * A restart of both units stops the consumer too before it starts either. So a daemon that stops
 * leaves all its descriptors with systemd, which keeps them only if the unit is to start again.
 */
#pragma once

#include <stdbool.h>

struct daemon;

/* While it still has its pidfds. True if that was something, and systemd was given all of it. */
bool deposit_leave(struct daemon *daemon);

/* Once the consumer has sent what it kept: takes into custody whatever that lacks. */
void deposit_collect(struct daemon *daemon);
