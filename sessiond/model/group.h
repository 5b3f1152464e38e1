/* A group of a user channel, other than the shared one: an owner, and the segment it writes to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <urcu/compiler.h>

#include "rules/field.h"
#include "sessiond/model/shared-memory.h"
#include "sessiond/model/source.h"

struct process;

struct group {
	struct source source;
	int segment_fd;
	struct group_receipts receipts;
	uint32_t owner_id;
	char owner_name[CONTEXT_PROCNAME_SIZE + 1]; /* of a process */

	/* 32 or 64; or 0 for an unseen group that only counts what its process cannot. */
	unsigned int bits;

	uint64_t process_id; /* in a per-PID channel */
	bool is_handed_out;  /* an application may have it */
	size_t slots_handed_out;

	struct cds_list_head process_link; /* while its process lives */
};

static inline struct group *group_of(struct source *source)
{
	return caa_container_of(source, struct group, source);
}

/* The group that @process counts in, which is new if *created. */
int group_get(struct channel *channel, struct process *process, struct group **group,
	      bool *created);

/* For the journal: one without a segment so far. A per-PID one without a @process has ended. */
int group_restore(struct channel *channel, struct process *process, uint32_t owner_id,
		  unsigned int bits, struct group **out);

void group_free(struct group *group);
