/*
 * When both daemons stop, nobody is left to hold the sources. So each is read one last time and
 * retired, which puts its values in the journal.
 */
#pragma once

#include "sessiond/lifecycle/daemon.h"

/* Tells applications to stop. It is done once no session has a queue. */
void last_reading_begin(struct daemon *daemon);
