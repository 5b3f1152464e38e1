/*
 * These say which perf events this machine has, and which of them the kernel lets this process
 * count. Tracepoints, which are the catalogue's, are left out.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* It lasts as long as the visit. No text is NULL. */
struct pmu_listed {
	const char *name; /* a spelling */
	const char *pmu;  /* "software", "hardware", "cache", or a PMU's name */
	const char *description;
};

/* Anything but 0 ends the listing, which then gives the same. */
typedef int pmu_visitor(const struct pmu_listed *event, void *context);

/* 0 or -errno. It has the hardware's events only if there is a PMU to count them. */
int pmu_list_events(pmu_visitor *visit, void *context);

/* Tries an event that counts nothing, with these arguments of perf_event_open(2): 0 or -errno. */
int pmu_try_scope(pid_t pid, int cpu, unsigned long flags, bool in_kernel);

/* Whether the CPU has a PMU, even if the caller may not use it. */
bool pmu_has_hardware(void);
