/* What the kernel lets this process count, found out by trying. Each try gives 0 or -errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* In the user space of the calling thread, which is the least that can be asked for. */
int pmu_try_generic(uint32_t type, uint64_t config);

/* An event that counts nothing, with these arguments of perf_event_open(2). */
int pmu_try_scope(pid_t pid, int cpu, unsigned long flags, bool in_kernel);

/* Whether the CPU has a PMU, even if the caller may not use it. */
bool pmu_has_hardware(void);
