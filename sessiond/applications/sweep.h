/*
 * Clears up after dead processes: journals their end, releases their pidfds and retires their
 * groups. That costs both daemons about the same for one as for dozens, so a death that closely
 * follows a sweep waits for the next.
 *
 * Nothing depends on when. Every read retires the groups that have ended, every journal entry has
 * the deaths before it, and the next daemon finds the others by their pidfds.
 */
#pragma once

#include <uv.h>

#include "base/array.h"
#include "sessiond/model/process.h"

struct daemon;

struct sweep {
	uv_timer_t pause;
	ARRAY(uint64_t) processes;
	ARRAY(uint64_t) sessions; /* may repeat */
};

void sweep_init(struct daemon *daemon);
void sweep_destroy(struct daemon *daemon);

/* Before @process is freed; and once it has been, sweep_soon(). */
void sweep_note_death(struct daemon *daemon, const struct process *process);
void sweep_soon(struct daemon *daemon);
