/*
 * Makes N children, one after another, and prints the mean nanoseconds until each is reaped.
 *
 *   children N silent     forks a child that exits at once
 *   children N counting   forks a child that first emits bench:child
 *   children N /PROGRAM   spawns that program
 */
#include <err.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tally/event.h>
#include <unistd.h>

#include "tests/bench/programs/stopwatch.h"

static pid_t fork_child(bool counts)
{
	pid_t child = fork();

	if (child != 0)
		return child;
	if (counts)
		TALLY_EVENT(bench, child);
	_exit(0);
}

static pid_t spawn_child(char **arguments)
{
	pid_t child;

	return posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ) ? -1 : child;
}

static void run_child(char **kind)
{
	pid_t child = **kind == '/' ? spawn_child(kind) : fork_child(!strcmp(*kind, "counting"));
	int status;

	if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
		errx(EXIT_FAILURE, "a child failed: %s", *kind);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: children N silent|counting|/PROGRAM");

	long count = strtol(argv[1], NULL, 10);

	/* Like a server that forks workers, the parent has counted already. */
	TALLY_EVENT(bench, parent);
	/* One that is not timed, to bind the symbols and fill the caches. */
	run_child(argv + 2);

	double start = nanoseconds_now();

	for (long i = 1; i < count; i++)
		run_child(argv + 2);
	printf("%f\n", (nanoseconds_now() - start) / (double)(count - 1));
	return 0;
}
