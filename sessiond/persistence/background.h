/*
 * Writing out a million series takes too long for the loop, and the model cannot stand still
 * meanwhile. So a child process does it, from the copy of the model that fork() gives it.
 */
#pragma once

#include <uv.h>

/* Part of its owner, who sets the first four. */
struct background {
	int fd; /* the only one that the child has */

	/* In the child, where nothing that it changes lasts. 0 or -errno. */
	int (*write)(struct background *background);

	/* Optional. On a worker thread, if that has worked; so it must not touch the model. */
	int (*collect)(struct background *background);

	/* On the loop, which lives until then. */
	void (*done)(struct background *background, int err);

	uv_work_t work;
	pid_t pid;
	int err;
};

/* Unless it fails, `done` is called once, and later. */
int background_start(struct background *background, uv_loop_t *loop);
