#include "sessiond/applications/answer.h"

#include <errno.h>

#include "proto/fixed-limits.h"
#include "sessiond/consumer/sources.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/group.h"
#include "sessiond/sockets/unread.h"

static bool has_mapped(const Attach__Request *request, uint64_t group_id)
{
	for (size_t i = 0; i < request->n_mapped_groups; i++)
		if (request->mapped_groups[i] == group_id)
			return true;
	return false;
}

static int list_segments(struct daemon *daemon, const Attach__Request *request,
			 struct process *process, struct answer *answer)
{
	const struct program_plan *plan = &process->program->plan;
	Attach__Segment *segments = arena_new(&answer->arena, Attach__Segment, plan->channel_count);

	answer->reply.segments = arena_new(&answer->arena, Attach__Segment *, plan->channel_count);
	if (!segments || !answer->reply.segments)
		return -ENOMEM;
	for (size_t i = 0; i < plan->channel_count; i++) {
		struct group *group;
		bool created;
		int err = group_get(plan->channels[i], process, &group, &created);

		if (err)
			return err;
		if (created)
			sources_add_segment(daemon, group);
		attach__segment__init(&segments[i]);
		segments[i].group_id = group->source.id;
		segments[i].max_key_count = plan->channels[i]->keys.limit;
		answer->reply.segments[answer->reply.n_segments++] = &segments[i];
		if (!has_mapped(request, group->source.id))
			answer->fds.fds[answer->fds.count++] = group->segment_fd;
	}
	return 0;
}

_Static_assert(1 + 2 * LIMIT_USER_CHANNELS_PER_REALM <= FRAME_MAX_FDS, "a reply is one message");

/* Another user's group is answered for like one that is gone, so IDs cannot be probed. */
static bool is_gone_for(const struct process *process, uint64_t group_id)
{
	struct source *source = registry_find_source(process->program->registry, group_id);

	if (!source || source->type != SOURCE_SEGMENT)
		return true;
	return process->has_one_user &&
	       group_of(source)->receipts.group.account != process->program->account;
}

static int list_retired(const struct process *process, const Attach__Request *request,
			struct answer *answer)
{
	Attach__Reply *reply = &answer->reply;

	reply->retired_groups = arena_new(&answer->arena, uint64_t, request->n_mapped_groups);
	if (!reply->retired_groups)
		return -ENOMEM;
	for (size_t i = 0; i < request->n_mapped_groups; i++)
		if (is_gone_for(process, request->mapped_groups[i]))
			reply->retired_groups[reply->n_retired_groups++] =
				request->mapped_groups[i];
	return 0;
}

int answer_fill(struct answer *answer, struct peer *peer, const Attach__Request *request,
		struct process *process)
{
	struct daemon *daemon = peer->listener->owner;
	const struct program *program = process->program;

	answer->reply.generation = program->plan.generation;
	answer->reply.generation_page = generation_page_of(program->uid);
	answer->reply.cpu_count = daemon->registry.cpu_count;
	answer->reply.plan = (ProtobufCBinaryData){ program->plan.size, program->plan.bytes };
	answer->fds.fds[answer->fds.count++] = daemon->generations.read_only_fd;

	int err = list_segments(daemon, request, process, answer);

	if (!err)
		err = unread_check(peer, answer->fds.count);
	return err ? err : list_retired(process, request, answer);
}
