/* All that counters ask of the kernel besides read() and close(). Unit tests link their own. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/types.h>

/* perf_event_open(2): a close-on-exec descriptor, or -errno. */
int perf_call_open(const struct perf_event_attr *attr, pid_t pid, int cpu);

/* kernel.perf_event_paranoid; false if it cannot be read. */
bool perf_call_paranoia(int *level);

/* How many CPUs this machine can have, online or not. */
unsigned int perf_call_possible_cpus(void);
