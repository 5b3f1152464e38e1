/*
 * Takes snapshots on a thread of its own, so that a slow or stopped daemon never holds up the
 * keyboard. While a request is under way, the client is that thread's, and what was read through it
 * may be looked at but not freed.
 */
#pragma once

#include <pthread.h>

#include "ctl/client/reading.h"

struct feed {
	const struct client *client;
	const char *session;
	int done; /* readable once feed_collect() would not wait */
	bool busy;
	unsigned int flags;
	pthread_t thread;
	struct tally_snapshot *snapshot;
	enum tally_error error;
};

int feed_open(struct feed *feed, const struct client *client, const char *session);

/* False if the daemon still has not answered, in which case nothing of the client may be freed. */
bool feed_close(struct feed *feed);

/* @flags are those of tally_take_snapshot(). */
void feed_request(struct feed *feed, unsigned int flags);

/* Gives a reading, or NULL and in *@problem the reason. The caller frees either. */
struct reading *feed_collect(struct feed *feed, char **problem);
