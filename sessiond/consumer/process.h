/* Finding a consumer that answers, or starting one. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct consumer_process {
	uv_process_t handle;
	struct consumer_process **owner; /* set to NULL when it exits */
};

/* A socket connected to a consumer that runs already, or that systemd will start; or -errno. */
int consumer_process_find(const char *rundir);

/*
 * A socket connected to the consumer of @rundir, or -errno. If that took starting one, *@process
 * stands for it until it exits, and keeps the loop alive as long.
 */
int consumer_process_connect(uv_loop_t *loop, const char *rundir, bool ephemeral,
			     struct consumer_process **process);

void consumer_process_kill(struct consumer_process *process);
