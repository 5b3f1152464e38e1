/* What a trigger means for one site. Plans and explanations both come from here, so they agree. */
#pragma once

#include <stdbool.h>

#include "proto/fixed-limits.h"
#include "sessiond/model/program.h"
#include "sessiond/model/trigger.h"

/* Whether it has a user event rule that applies to this program's processes. */
bool trigger_counts_program(const struct trigger *trigger, const struct program *program);

bool rule_names_site(const struct rule *rule, const struct site *site);

/* Also by exclusions and level, but not by its filter, which has to wait for an event. */
bool rule_matches_site(const struct rule *rule, const struct site *site);

/* The work of that and of binding its filter, for allowance_spend(). */
static inline uint64_t rule_cost(const struct rule *rule)
{
	return 1 + rule->exclusion_count + rule->filter_size / 64;
}

struct operand {
	bool is_context;
	uint32_t index;
	enum field_type type;
};

struct bound_action {
	char key[LIMIT_KEY_LENGTH + 1];
	struct operand labels[LIMIT_LABELS];
	struct operand amount;

	/* Why every event will be dropped, and the field at fault if there is one. */
	bool drops;
	enum drop_reason drop_reason;
	const char *bad_field;
	const char *needed_type;
};

void action_bind(const struct action *action, const struct site *site, struct bound_action *bound);
