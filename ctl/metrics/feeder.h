/* Which actions feed a histogram. A key does not say, so this works it out from their templates. */
#pragma once

#include "ctl/metrics/bounds.h"

/* When the key's name leaves it open, the answer is yes. */
bool feeds_histogram(const struct tally_trigger *trigger, const struct tally_action *action,
		     const struct bounds_query *query);
