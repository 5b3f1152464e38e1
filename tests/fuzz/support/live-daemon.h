/* The whole session daemon on a thread of the target, with a consumer in another process. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "proto/control.pb-c.h"
#include "sessiond/lifecycle/options.h"
#include "tests/fuzz/support/talk.h"

struct live_daemon {
	struct options options;
	struct run_directory directory;
	pthread_t thread;
	sem_t started;
	bool serves;
};

/* False if it refused to start, and then there is nothing to stop. */
bool live_daemon_start(struct live_daemon *daemon);
void live_daemon_stop(struct live_daemon *daemon);

/* Removes what a daemon leaves for the next one. */
void live_daemon_forget(void);

/* The reply to the request just sent, which is checked as a client would. NULL after a hang-up. */
Rpc__Reply *live_daemon_await(int control);

/* Reads every session, and returns the sessions and triggers as text, to free(). */
char *live_daemon_survey(void);
