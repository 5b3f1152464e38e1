/* Works out, from the triggers, every addition that each site of a program may make. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/array.h"
#include "sessiond/model/match.h"
#include "sessiond/model/quota.h"

struct plan_step {
	uint32_t site;
	uint32_t segment; /* the position of its channel */

	const struct trigger *trigger;
	bool is_scoped; /* to some tasks, as only a kernel rule can be */

	const uint8_t *filter; /* bound; NULL if every event passes */
	size_t filter_size;
	bool filter_needs_fields;

	/* How many following steps give the same key, which the per-event policy adds to once. */
	uint32_t skip;

	/* NULL for a step that only counts a drop. */
	const struct action *action;
	const char *key;
	const struct operand *labels;
	struct operand amount;
	uint32_t slot; /* unless the key comes from fields */

	/* For sorting: steps with one identity give one key. */
	const char *identity;
	size_t order;
	size_t first_order;
};

/* Zero is empty. */
struct plan {
	ARRAY(struct plan_step) steps; /* by site, and then in the order they run */
	ARRAY(struct channel *) channels;
	struct arena arena;
	struct allowance allowance;
};

/* The steps of one site. */
struct plan_run {
	const struct plan *plan;
	const struct plan_step *steps;
	size_t count;
};

/* Admits the fixed keys, in the order of the triggers. -EDQUOT if it is too much work. */
int plan_make(struct plan *plan, const struct program *program);

/*
 * The two halves of that, for other sites than a program's. @step has the site's number, the
 * trigger and the action. Without @channel it is given no key.
 */
int plan_add(struct plan *plan, struct plan_step step, const struct site *site,
	     struct channel *channel, unsigned int word_size);
void plan_merge(struct plan *plan);

void plan_destroy(struct plan *plan);

/* The run that begins with the step at @first. */
struct plan_run plan_run_at(const struct plan *plan, size_t first);

static inline bool plan_step_makes_key(const struct plan_step *step)
{
	return step->action && !action_has_fixed_key(step->action);
}

/* For a step with an action. */
static inline bool plan_step_can_fall(const struct plan_step *step)
{
	return action_reads_amount(step->action) ? step->amount.type == FIELD_SIGNED
						 : step->action->amount < 0;
}

/* Whether @fixed has a key that @step could also spell, in a channel that adds to it just once. */
bool plan_steps_are_rivals(const struct plan *plan, const struct plan_step *step,
			   const struct plan_step *fixed);
