/*
 * A small program, built with Tally and, as its twin, without. With no argument it exits at once.
 * With one it emits its events on two CPUs, says so, and stays until the end of its input.
 */
#include <sched.h>
#include <stddef.h>
#include <unistd.h>

#ifdef UNLINKED
#define TALLY_EVENT(...) (void)0
#else
#include <tally/event.h>
#endif

#ifdef WITH_EMPTY
#include "tests/bench/programs/empty.h"

/* Or the linker would leave the library out. */
void (*const needed)(void) = do_nothing;
#endif

static void serve(const char *route)
{
	(void)route;
	TALLY_EVENT(twin, accepted);
	TALLY_EVENT(twin, request, TALLY_STR(route, route));
	TALLY_EVENT(twin, closed);
}

static void serve_on(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	sched_setaffinity(0, sizeof(only), &only);
	serve("/");
	serve("/cart");
	serve("/checkout");
}

/* With only one CPU, twice on that. */
static void serve_on_two_cpus(void)
{
	cpu_set_t allowed;
	int served = 0;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return;
	for (int cpu = 0; served < 2; cpu = (cpu + 1) % CPU_SETSIZE) {
		if (CPU_ISSET(cpu, &allowed)) {
			serve_on(cpu);
			served++;
		}
	}
}

int main(int argc, char **argv)
{
	char byte = '\n';

	(void)argv;
	if (argc == 1)
		return 0;
	serve_on_two_cpus();
	return write(STDOUT_FILENO, &byte, 1) != 1 || read(STDIN_FILENO, &byte, 1) < 0;
}
