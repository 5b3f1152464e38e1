/* show-maps --interval: tables of what changed, from readings that reset nothing. */
#pragma once

#include "ctl/show/selection.h"

/* Takes --session, --interval and --count from @arguments. */
int show_intervals(struct client *client, const struct arguments *arguments,
		   const struct selection *selection);
