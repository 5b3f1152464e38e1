/* Calls getppid() N times, and prints the nanoseconds per call in its fastest thousand. */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/bench/programs/stopwatch.h"

#define BATCH 1000

int main(int argc, char **argv)
{
	double best = INFINITY;

	if (argc != 2)
		errx(2, "usage: syscalls N");
	for (long left = strtol(argv[1], NULL, 10); left > 0; left -= BATCH) {
		double start = nanoseconds_now();

		for (int i = 0; i < BATCH; i++)
			syscall(SYS_getppid);

		double time = (nanoseconds_now() - start) / BATCH;

		best = time < best ? time : best;
	}
	printf("nanoseconds %f\n", best);
	return 0;
}
