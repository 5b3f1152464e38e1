/* Emits an event from functions that libtally has a use for itself, and then from main(). */
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <tally/event.h>
#include <time.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	TALLY_EVENT(interposed, clock_gettime);
	return (int)syscall(SYS_clock_gettime, clock, time);
}

int madvise(void *start, size_t size, int advice)
{
	TALLY_EVENT(interposed, madvise);
	return (int)syscall(SYS_madvise, start, size, advice);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

int sched_getcpu(void)
{
	TALLY_EVENT(interposed, sched_getcpu);
	return 0;
}

int main(void)
{
	struct timespec now;

	return clock_gettime(CLOCK_MONOTONIC, &now) + sched_getcpu();
}
