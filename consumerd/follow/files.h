/*
 * A uprobe names a path, and that stands for several files. The current ones are those that it
 * leads to: here, and for each process of the rule's scope, which may be in a container. The
 * earlier ones have been replaced, but some process still runs them.
 */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "consumerd/follow/origin.h"
#include "proto/tracer.pb-c.h"

/* See File in tracer.proto. */
struct probed_file {
	uint64_t device;
	uint64_t inode;
	uint64_t stamp;
	char *path;
	bool is_earlier;
	bool is_foreign;
	bool is_presumed;
	uint64_t sites;
	uint64_t fields;

	bool was_known; /* to the query */
	uint64_t changed_at;

	/* The offsets between which some process has made its code writable, or has moved that. */
	uint64_t altered_from;
	uint64_t altered_to;
};

/* Zero is empty. */
struct probed_files {
	ARRAY(struct probed_file);
	ARRAY(struct destination) destinations;
	bool is_obstructed; /* the path fails for another reason than that nothing is there */
};

void probed_files_release(struct probed_files *files);

/* For a @query of a uprobe. @visitor may be NULL. 0 or -ENOMEM. */
int probed_files_find_current(struct probed_files *files, const Tracer__Query *query,
			      struct path_visitor *visitor);

/*
 * Then adds those of the query's files that are still run. With @discovers, also any that a process
 * has loaded by the rule's path. This may read the mappings of every process.
 */
int probed_files_find_earlier(struct probed_files *files, const Tracer__Query *query,
			      bool discovers);

bool probed_file_is_unchanged(const struct probed_file *file);

/* Whether its path still leads to it. */
bool file_is_reachable(const Tracer__File *file);
