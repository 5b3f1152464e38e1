/* The daemon's answer to an attach; see Reply in proto/attach.proto. */
#pragma once

#include "libctl/event/message.h"
#include "libctl/event/scratch.h"

struct reply {
	uint64_t generation;
	uint32_t generation_page;
	uint32_t cpu_count;
	struct bytes plan;
	struct bytes retired_groups; /* packed */

	/* Two parallel arrays. */
	size_t segment_count;
	uint64_t *group_ids;
	uint32_t *max_key_counts;
};

/* 0, or -errno, which may be the daemon's. The reply points into @bytes and @scratch. */
int reply_parse(struct reply *reply, struct bytes bytes, struct scratch *scratch);
