/* These turn what kernel/pmu/ says about a perf event into a failure of a handle. */
#pragma once

#include "base/fault.h"
#include "libctl/control/handle.h"

/* @err is 0 or -errno, from a look-up of names or from the kernel. */
enum tally_error check_pmu_lookup(struct tally *handle, int err, const struct fault *fault);
enum tally_error check_pmu_opening(struct tally *handle, int err, const struct fault *fault);

/* For a rule. What this process cannot look up is left to the daemon, which may be able to. */
enum tally_error check_pmu_event(struct tally *handle, const char *spelling);
