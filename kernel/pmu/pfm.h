/*
 * libpfm4 knows the names that each CPU's maker gives its events. This asks it, if it is installed;
 * if not, there are no such names.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "kernel/pmu/event.h"
#include "kernel/pmu/machine.h"

#define PFM_CODES_MAX 4

/*
 * How many codes @name has: one, or with @on_each_core one for each kind of core that has it.
 * Otherwise -ENXIO for an unknown name, or -EINVAL with libpfm4's words in *@reason.
 */
int pfm_encode(const char *name, bool on_each_core, struct pmu_code codes[PFM_CODES_MAX],
	       const char **reason);

int pfm_visit_events(pmu_visitor *visit, void *context);
