/*
 * A handle has its own catalogue of this machine's kernel events, which loads on first need. With
 * it, a mistyped name is reported before any daemon is asked.
 */
#pragma once

#include "libctl/control/handle.h"

/* Whether a traced rule has an event. It passes if only the daemon can tell. */
enum tally_error check_kernel_events(struct tally *handle, const Rpc__EventRule *rule);
