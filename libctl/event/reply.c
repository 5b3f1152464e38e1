#include "libctl/event/reply.h"

#include <errno.h>
#include <limits.h>

#include "libctl/event/attach-fields.h"

int reply_parse(struct reply *reply, struct bytes bytes, struct scratch *scratch)
{
	struct message message;

	if (!message_parse(&message, bytes) || message_number(&message, REPLY_ERROR) > SHRT_MAX)
		return -EPROTO;
	if (message_number(&message, REPLY_ERROR))
		return -(int)message_number(&message, REPLY_ERROR);

	size_t count = message.count[REPLY_SEGMENTS];

	*reply = (struct reply){
		.generation = message_number(&message, REPLY_GENERATION),
		.generation_page = message_number(&message, REPLY_GENERATION_PAGE),
		.cpu_count = message_number(&message, REPLY_CPU_COUNT),
		.plan = message_bytes(&message, REPLY_PLAN),
		.retired_groups = message_bytes(&message, REPLY_RETIRED_GROUPS),
		.segment_count = count,
		.group_ids = scratch_alloc(scratch, count * sizeof(uint64_t)),
		.max_key_counts = scratch_alloc(scratch, count * sizeof(uint32_t)),
	};
	if (!reply->group_ids || !reply->max_key_counts)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (!message_next(&bytes, REPLY_SEGMENTS, &message))
			return -EPROTO;
		reply->group_ids[i] = message_number(&message, SEGMENT_GROUP_ID);
		reply->max_key_counts[i] = message_number(&message, SEGMENT_MAX_KEY_COUNT);
	}
	return 0;
}
