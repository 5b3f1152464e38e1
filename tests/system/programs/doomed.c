/*
 * doomed N: kills children in the middle of app:doomed, whose field is new for each. Trial N
 * completes the event; trials 0 to N - 1 die at evenly spaced instructions of it. After each death
 * the parent emits that same event ten times. Exits with 77 if it cannot trace.
 */
#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <tally/event.h>
#include <unistd.h>

#define EXIT_SKIP 77

static __attribute__((noinline)) void emit(long trial)
{
	TALLY_EVENT(app, doomed, TALLY_INT(trial, trial));
}

/* Stops before and after the event. The one before that attaches, and has a key of its own. */
static void be_child(long trial)
{
	pid_t self = getpid();

	if (ptrace(PTRACE_TRACEME, 0, 0, 0) < 0)
		_exit(EXIT_SKIP);
	emit(-1);
	kill(self, SIGSTOP);
	emit(trial);
	kill(self, SIGSTOP);
	_exit(EXIT_FAILURE);
}

static int stopping_signal(pid_t child)
{
	int status;

	if (waitpid(child, &status, 0) < 0)
		err(EXIT_FAILURE, "waitpid");
	if (!WIFSTOPPED(status))
		exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
	return WSTOPSIG(status);
}

/* Returns how many instructions the child ran. */
static long run_trial(long trial, long limit)
{
	pid_t child = fork();
	long steps = 0;

	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (child == 0)
		be_child(trial);
	stopping_signal(child);
	for (; steps < limit; steps++) {
		if (ptrace(PTRACE_SINGLESTEP, child, 0, 0) < 0)
			exit(EXIT_SKIP);
		if (stopping_signal(child) == SIGSTOP)
			break;
	}
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	for (int i = 0; i < 10; i++)
		emit(trial);
	return steps;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: doomed N");

	long count = strtol(argv[1], NULL, 10);
	long length = run_trial(count, LONG_MAX);

	for (long trial = 0; trial < count; trial++)
		run_trial(trial, length * trial / count);
	return 0;
}
