/* Open counters as bytes, which with their descriptors let another process go on reading them. */
#pragma once

#include "kernel/pmu/counters.h"

/* For the caller to free; NULL if out of memory. */
uint8_t *pmu_state_write(const struct pmu_counters *counters, size_t *size);

/*
 * 0, -EBADMSG, -EPROTONOSUPPORT if it requires an unknown feature, or -ENOMEM. On success it takes
 * the descriptors, and leaves -1 in their place.
 */
int pmu_state_read(const uint8_t *bytes, size_t size, int *fds, size_t fd_count,
		   struct pmu_counters **out);
