/*
 * An update brings a tracer in line with a plan from the session daemon. What has not changed is
 * left alone, and a program that has is replaced in one step, so no event of an unchanged rule is
 * lost or counted twice.
 */
#pragma once

#include "consumerd/tracer/lookup.h"
#include "consumerd/tracer/tracer.h"

/* Zero is empty. */
struct outcome {
	ARRAY(Tracer__Failure *) failures;
	struct links retired; /* they count nothing, but are still attached */
};

void outcome_release(struct outcome *outcome);

/*
 * A part of the plan that fails is in @outcome, and the others take effect. Of a trial, a plan
 * without a source, it loads every program but attaches only the first hook, at one site.
 */
int tracer_update(struct tracer *tracer, const Tracer__Plan *plan, struct kernel_cache *cache,
		  struct outcome *outcome);
