/*
 * Times each kind of work in many short rounds, interleaved so that all meet the same machine, on
 * one thread and on two at once. Fails if a total is wrong, but not for a slow result.
 */
#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tally/event.h>
#include <time.h>

#include "tests/bench/rig.h"

#define ROUNDS 401
#define ROUNDS_WITHOUT_DAEMON 101
#define MAX_WORKS 16

struct timings {
	double alone[MAX_WORKS][ROUNDS];
	double together[MAX_WORKS][ROUNDS];
};

/* A second thread that keeps doing whatever work the first is timing. */
struct partner {
	pthread_barrier_t go;
	const struct work *work; /* NULL to stop */
	bool is_running;
	bool is_needed;
	int64_t rounds[MAX_WORKS];
};

static double nanoseconds_per_event(const struct work *work)
{
	struct timespec start;
	struct timespec end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	work->loop();
	clock_gettime(CLOCK_MONOTONIC, &end);
	return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
	       EVENTS_PER_ROUND;
}

static void *run_partner(void *argument)
{
	struct partner *partner = argument;

	while (pthread_barrier_wait(&partner->go), partner->work) {
		__atomic_store_n(&partner->is_running, true, __ATOMIC_RELEASE);
		do {
			partner->work->loop();
			partner->rounds[partner->work - works]++;
		} while (__atomic_load_n(&partner->is_needed, __ATOMIC_ACQUIRE));
		__atomic_store_n(&partner->is_running, false, __ATOMIC_RELEASE);
	}
	return NULL;
}

static void wait_until_running_is(const struct partner *partner, bool running)
{
	while (__atomic_load_n(&partner->is_running, __ATOMIC_ACQUIRE) != running)
		sched_yield();
}

static double time_beside(struct partner *partner, const struct work *work)
{
	partner->work = work;
	partner->is_needed = true;
	pthread_barrier_wait(&partner->go);
	wait_until_running_is(partner, true);

	double time = nanoseconds_per_event(work);

	__atomic_store_n(&partner->is_needed, false, __ATOMIC_RELEASE);
	wait_until_running_is(partner, false);
	return time;
}

/* On one CPU the two would take turns, and each would look as fast as it is alone. */
static void pin_apart(pthread_t first, pthread_t second)
{
	pthread_t threads[] = { first, second };
	size_t pinned = 0;
	cpu_set_t allowed;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE && pinned < 2; cpu++) {
		cpu_set_t only;

		CPU_ZERO(&only);
		CPU_SET(cpu, &only);
		if (CPU_ISSET(cpu, &allowed))
			pthread_setaffinity_np(threads[pinned++], sizeof(only), &only);
	}
	if (pinned < 2)
		warnx("with only one CPU, the figures for two threads mean nothing");
}

static void measure(struct timings *timings, struct partner *partner)
{
	pthread_t thread;

	pthread_barrier_init(&partner->go, NULL, 2);
	if (pthread_create(&thread, NULL, run_partner, partner))
		errx(EXIT_FAILURE, "cannot start a thread");
	pin_apart(pthread_self(), thread);
	for (size_t round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < work_count; i++)
			timings->alone[i][round] = nanoseconds_per_event(&works[i]);
		for (size_t i = 0; i < work_count; i++)
			timings->together[i][round] = time_beside(partner, &works[i]);
	}
	partner->work = NULL;
	pthread_barrier_wait(&partner->go);
	pthread_join(thread, NULL);
}

static int compare_times(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void sort(double *times, size_t count)
{
	qsort(times, count, sizeof(*times), compare_times);
}

static void print_processor(void)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	char line[256];

	while (file && fgets(line, sizeof(line), file) && *line != '\n')
		if (!strncmp(line, "model name", strlen("model name")) ||
		    !strncmp(line, "cpu family", strlen("cpu family")))
			fputs(line, stdout);
	if (file)
		fclose(file);
}

static bool report(const struct rig *rig, struct timings *timings, const struct partner *partner)
{
	bool all_exact = true;

	printf("%-28s %8s %9s %9s %7s %7s %-7s %s\n", "Nanoseconds per event", "best", "median",
	       "2 threads", "share", "target", "", "total");
	for (size_t i = 0; i < work_count; i++) {
		const struct work *work = &works[i];
		const double *alone = timings->alone[i];

		sort(timings->alone[i], ROUNDS);
		sort(timings->together[i], ROUNDS);

		double share = alone[0] / timings->alone[0][0];

		printf("%-28s %8.2f %9.2f %9.2f %7.3f", work->title, alone[0], alone[ROUNDS / 2],
		       timings->together[i][0], share);
		if (work->target > 0)
			printf(" %7.2f %-7s", work->target,
			       share <= work->target ? "met" : "MISSED");
		else
			printf(" %15s", "");
		if (work->name) {
			int64_t expected = (2 * ROUNDS + partner->rounds[i]) * EVENTS_PER_ROUND /
					   work->counts_one_in;
			int64_t total = rig_total(rig, work);

			printf(" %" PRId64 ", %s", total, total == expected ? "exact" : "WRONG");
			all_exact &= total == expected;
		}
		putchar('\n');
	}
	return all_exact;
}

int main(void)
{
	static struct timings timings;
	double without_daemon[ROUNDS_WITHOUT_DAEMON];
	struct partner partner = { 0 };
	struct rig rig;

	rig_prepare(&rig);
	for (size_t round = 0; round < ROUNDS_WITHOUT_DAEMON; round++)
		without_daemon[round] = nanoseconds_per_event(WORK_IDLE);
	sort(without_daemon, ROUNDS_WITHOUT_DAEMON);
	rig_start(&rig);
	if (work_count > MAX_WORKS || tally_attach())
		errx(EXIT_FAILURE, "cannot attach to the daemon");
	measure(&timings, &partner);
	print_processor();

	bool all_exact = report(&rig, &timings, &partner);

	printf("%-28s %8.2f %9.2f\n", "Event while no daemon runs", without_daemon[0],
	       without_daemon[ROUNDS_WITHOUT_DAEMON / 2]);
	printf("Of %d rounds of %d events. \"2 threads\" is the best round beside another thread "
	       "at "
	       "the same work;\n\"share\" is the best round over the atomic add's.\n",
	       ROUNDS, EVENTS_PER_ROUND);
	rig_stop(&rig);
	return all_exact ? EXIT_SUCCESS : EXIT_FAILURE;
}
