/*
 * The configuration's journal. The loop only writes to the page cache; a worker waits for the disk.
 */
#pragma once

#include "sessiond/persistence/journal.h"

void configuration_journal_commit(struct daemon *daemon);

/* Catches up or compacts, in the background. */
void configuration_journal_rewrite(struct daemon *daemon);

/* Waits for the disk, so it is only for a daemon that does not serve. */
int configuration_journal_rewrite_now(struct daemon *daemon);

void configuration_journal_await(struct daemon *daemon, struct client *client);
