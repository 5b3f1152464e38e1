/* The CPU's own names for its events, from libpfm4. If that is not installed, there are none. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernel/pmu/list.h"
#include "kernel/pmu/terms.h"

#define PFM_CODES_MAX 4

struct pfm_code {
	uint32_t type;
	uint64_t config[PMU_CONFIG_WORDS];
};

/*
 * How many codes @name has: one, or with @on_each_core one for each kind of core that has it.
 * Otherwise -ENXIO for an unknown name, or -EINVAL with libpfm4's words in *@reason.
 */
int pfm_encode(const char *name, bool on_each_core, struct pfm_code codes[PFM_CODES_MAX],
	       const char **reason);

int pfm_visit_events(pmu_visitor *visit, void *context);
