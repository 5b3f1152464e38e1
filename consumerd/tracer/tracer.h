/*
 * A tracer is the source that counts one kernel channel's tracepoints, system calls and probes,
 * with BPF programs. This makes one, reads it, and hands it over to another consumer.
 */
#pragma once

#include "consumerd/bpf/records.h"
#include "consumerd/source/source.h"
#include "consumerd/tracer/scope.h"

struct tracer {
	struct source source;
	struct store store;
	struct schemas schemas;
	struct scopes scopes;
	struct links links;
	struct records records; /* only saves work */
};

/* One that counts nothing yet. */
int tracer_create(uint32_t cpu_count, uint32_t max_key_count, struct source **out,
		  struct fault *fault);

/* NULL for another kind of source. */
struct tracer *tracer_of(struct source *source);

source_adopter tracer_adopt;

/* Takes @links, to be closed as slowly as they like by whoever destroys it. NULL without memory. */
struct source *retired_links_new(struct links *links);
