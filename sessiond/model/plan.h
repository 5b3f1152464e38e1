/*
 * Makes plans (rules/plan.h) from the daemon's triggers. Planning is also when actions declare
 * their metrics in their channels, and when the keys that need no field are admitted.
 */
#pragma once

#include "rules/plan.h"
#include "sessiond/model/program.h"
#include "sessiond/model/trigger.h"

/* Whether it has a user event rule that applies to this program's processes. */
bool trigger_counts_program(const struct trigger *trigger, const struct program *program);

/* Whether it does not, but only because their scope is in doubt. */
bool trigger_may_count_program(const struct trigger *trigger, const struct program *program);

/* Whatever its scope. */
bool trigger_has_events_of(const struct trigger *trigger, const struct program *program);

/* Gives its channels the metrics and fixed keys that they would have if it counted @program. */
void plan_declare_series(const struct trigger *trigger, const struct program *program);

/* In the order of the triggers. -EDQUOT if it is too much work. */
int plan_make(struct plan *plan, const struct program *program);

/*
 * What tells the open pairs of @trigger in @channel, which may be NULL, from others; 0 if it has
 * none.
 */
uint64_t pairing_id(const struct trigger *trigger, const struct channel *channel);

/* Adds the step that opens a pair at @site, which is one of the beginning @since. */
int plan_add_beginning(struct plan *plan, const struct trigger *trigger, const struct since *since,
		       const struct site *site, uint32_t position, struct channel *channel);

/* Adds the step of @action for @site, which is number @position. @channel is NULL in a trial. */
int plan_add(struct plan *plan, const struct trigger *trigger, const struct action *action,
	     const struct site *site, uint32_t position, struct channel *channel,
	     unsigned int word_size, bool has_two_areas);
