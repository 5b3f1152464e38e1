/* One perf event, counted on every CPU, as a source. */
#pragma once

#include <sys/types.h>

#include "consumerd/source/source.h"

struct counter_options {
	const char *event;
	uint32_t cpu_count;
	uint32_t scope_pid; /* with its future descendants; 0 for the whole machine */
	bool from_exec;
};

/*
 * Opens the event on every online CPU, or on none. On failure it gives -errno, and in @message a
 * line for the caller to free, "EVENT: cause (remedy)", or NULL if memory ran out.
 */
int counter_open(const struct counter_options *options, struct source **out, char **message);
