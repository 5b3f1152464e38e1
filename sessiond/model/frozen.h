/*
 * A process that has called tally_freeze() keeps the plan that it had then. So the metrics of any
 * rule that has come, started or stopped since are partial, for as long as it lives.
 */
#pragma once

#include "sessiond/model/process.h"

/* Does nothing for a process that is not frozen. */
void frozen_note_misses(const struct process *process);

/* For all of them, before a read. */
void frozen_review(const struct registry *registry);
