/*
 * The kernel refuses a perf event with a bare errno value, which has many causes. This works out
 * which one it was, and what the user can do about it.
 */
#pragma once

#include "kernel/pmu/counters.h"

struct pmu_attempt {
	const struct pmu_group *group;
	const struct pmu_scope *scope;
	size_t descriptor_count; /* that all of it takes */

	/* What was refused. */
	const struct pmu_event *event;
	const struct pmu_code *code; /* NULL if the kernel was never asked */
	bool was_joining;            /* the members before it had opened */
	bool needs_kernel;           /* counting user space alone is no way out */
};

/*
 * Gives @err back, a negative errno value. It may ask the kernel, so first close what was opened.
 */
int pmu_explain_refusal(const struct pmu_attempt *attempt, int err, struct fault *fault);
