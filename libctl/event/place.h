/*
 * A process's place is its program and its cgroup: $ctx.exe, $ctx.cgroup and $ctx.service. Nothing
 * tells a process that it has been moved, so its cgroup is read afresh for every event, up to some
 * 1% of a CPU's time. Beyond, it lasts until the clock's next tick.
 */
#pragma once

#include "libctl/event/message.h"
#include "libctl/event/op.h"

#define PLACE_CONTEXTS (1U << CONTEXT_CGROUP | 1U << CONTEXT_SERVICE | 1U << CONTEXT_EXE)

/*
 * For a plan that reads them. @cgroup is the process's as the daemon sees it, which shows where the
 * root of its cgroup namespace is, and stands in if it has no /proc. Needs the attach lock.
 */
void place_prepare(struct bytes cgroup);

/* As Reply.cgroup_digest in proto/attach.proto, of the cgroup that the process is in now. */
uint64_t place_cgroup_digest(void);

/* Fills in those of @values that have a bit in @mask. */
void place_fetch(union tally_value *values, uint32_t mask);

/* As context_check_cache(). */
void place_check_cache(void);
