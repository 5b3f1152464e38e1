/* The threads of another process. perf follows one thread, and only those that it starts later. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct threads {
	pid_t *ids;
	size_t count;
};

/* 0 or -ENOMEM. */
int threads_add(struct threads *threads, pid_t id);

/*
 * Adds @pid itself, and the other threads that /proc shows for it. 0 or -errno, which is -ESRCH
 * for the ID of a thread that is not its process's first.
 */
int threads_add_process(struct threads *threads, pid_t pid);

/* Whether @pid has a thread that is not in @threads, or that cannot be told. It sorts them. */
bool threads_are_outdated(struct threads *threads, pid_t pid);
