/*
 * An application for rig.c. Its argument is its name, by which it gets its rules. It answers each
 * line of commands with a number, and exits in good order at the end of its input.
 */
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tally/event.h>
#include <unistd.h>

#include "tests/unit/consumer/writer.h"

static atomic_bool is_stopping;
static atomic_ulong handled;

static void emit(int64_t label, int64_t value, double real)
{
	TALLY_EVENT(rig, event, TALLY_INT(label, label), TALLY_INT(value, value),
		    TALLY_UINT(bits, value), TALLY_DOUBLE(real, real));
}

static void emit_round(void)
{
	for (int i = 0; i < ROUND_EVENTS; i++)
		emit(i % ROUND_LABELS, i, i + 0.25);
}

static void emit_in_handler(int signal)
{
	(void)signal;
	emit(HANDLER_LABEL, 0, 0);
	handled++;
}

static void *spin(void *rounds)
{
	for (; !is_stopping; ++*(atomic_ulong *)rounds)
		emit_round();
	return NULL;
}

static void answer(uint64_t number)
{
	printf("%" PRIu64 "\n", number);
	fflush(stdout);
}

/* Until the next line. A timer's signals break sequences off, and emit in the midst of events. */
static uint64_t spin_in_threads(void)
{
	struct itimerval often = { { .tv_usec = 200 }, { .tv_usec = 200 } };
	pthread_t threads[SPINNING_THREADS];
	atomic_ulong rounds = 0;
	sigset_t alarm;
	char line[8];

	tally_attach();
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = emit_in_handler }, NULL);
	for (size_t i = 0; i < SPINNING_THREADS; i++)
		pthread_create(&threads[i], NULL, spin, &rounds);
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	answer(0);
	is_stopping = fgets(line, sizeof(line), stdin) || feof(stdin);
	for (size_t i = 0; i < SPINNING_THREADS; i++)
		pthread_join(threads[i], NULL);
	return rounds;
}

static uint64_t run(const char *line)
{
	int64_t first;
	int64_t last;
	int64_t value;
	double real;

	/* NOLINTNEXTLINE(cert-err34-c): the tests write these lines */
	if (sscanf(line, "emit %" SCNd64 " %" SCNd64 " %" SCNd64 " %lf", &first, &last, &value,
		   &real) == 4) {
		for (int64_t label = first; label <= last; label++)
			emit(label, value, real);
	} else if (!strcmp(line, "spin\n")) {
		return spin_in_threads();
	} else if (!strcmp(line, "handled\n")) {
		return handled;
	} else if (!strcmp(line, "freeze\n")) {
		return -tally_freeze();
	} else if (!strcmp(line, "child\n")) {
		if (!fork())
			exit(0);
		wait(NULL);
	} else {
		abort();
	}
	return 0;
}

int main(int argc, char **argv)
{
	char line[256];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, argv[argc - 1]);
	while (fgets(line, sizeof(line), stdin))
		answer(run(line));
	return 0;
}
