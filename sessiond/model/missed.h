/* Accounting for the events of a process that could not attach. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sessiond/model/program.h"
#include "sessiond/model/quota.h"

struct miss {
	const struct program *program;
	bool had_plan;
	bool is_for_quota;

	/* With a plan, the process went on counting in the channels of these groups. */
	const uint64_t *group_ids;
	size_t group_count;

	struct allowance allowance;
};

/* As drops, once in each channel that has a rule for that site, whatever its filter would say. */
void missed_note(struct miss *miss, uint32_t site, uint64_t count);
