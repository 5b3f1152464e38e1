/*
 * A counter is one perf event, or one group of them, that is open on every CPU. This makes a source
 * of one; proto/cells.h says how its readings look.
 */
#pragma once

#include "consumerd/source/source.h"

/*
 * Opens and starts it on every CPU, or on none. On failure it gives -errno, and in @message a line
 * for the caller to free, "EVENT: cause (remedy)", or NULL if memory ran out.
 */
int counter_open(const Consumer__OpenCounter *request, uint32_t cpu_count, struct source **out,
		 char **message);

source_adopter counter_adopt;
