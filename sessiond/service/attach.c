#include "sessiond/service/attach.h"

#include <err.h>
#include <errno.h>
#include <string.h>

#include "proto/attach.pb-c.h"
#include "proto/bounds.h"
#include "proto/scoped.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/missed.h"
#include "sessiond/service/planner.h"
#include "sessiond/service/sources.h"
#include "sessiond/service/watch.h"
#include "sessiond/wire/message.h"

struct applicant {
	struct peer peer;

	/* Kept until it is known whether the reply got through. */
	struct program *program;
	uint32_t waiting_site;
	bool had_plan;
};

struct answer {
	Attach__Reply reply;
	struct frame_fds fds;
	struct arena arena;
};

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

static int list_retired(const struct daemon *daemon, const Attach__Request *request,
			struct answer *answer)
{
	Attach__Reply *reply = &answer->reply;

	reply->retired_groups = arena_new(&answer->arena, uint64_t, request->n_mapped_groups);
	if (!reply->retired_groups)
		return -ENOMEM;
	for (size_t i = 0; i < request->n_mapped_groups; i++)
		if (!registry_find_source(&daemon->registry, request->mapped_groups[i]))
			reply->retired_groups[reply->n_retired_groups++] =
				request->mapped_groups[i];
	return 0;
}

static int admit(struct applicant *applicant, const Attach__Request *request, struct answer *answer)
{
	struct daemon *daemon = applicant->peer.listener->owner;
	struct program *program = applicant->program;
	struct process *process;
	int err = program->is_over_quota ? -EDQUOT
					 : watch_process(daemon, &applicant->peer, request->token,
							 program, &process);

	if (err)
		return err;
	process_set_name(process, request->name.data, request->name.len);
	err = planner_refresh(daemon, program);
	if (err)
		return err;
	answer->reply.generation = program->plan.generation;
	answer->reply.generation_page = generation_page_of(program->uid);
	answer->reply.cpu_count = daemon->registry.cpu_count;
	answer->reply.plan = (ProtobufCBinaryData){ program->plan.size, program->plan.bytes };
	answer->fds.fds[answer->fds.count++] = daemon->generations.read_only_fd;
	err = list_segments(daemon, request, process, answer);
	return err ? err : list_retired(daemon, request, answer);
}

static int find_program(struct applicant *applicant, const Attach__Request *request)
{
	struct daemon *daemon = applicant->peer.listener->owner;
	struct program like = {
		.uid = applicant->peer.uid,
		.word_size = request->word_size,
		.description = request->sites.data,
		.description_size = request->sites.len,
	};
	struct program *program;

	if (request->protocol_version < PROTOCOL_VERSION_OLDEST)
		return -EPROTONOSUPPORT;
	if ((like.word_size != 32 && like.word_size != 64) ||
	    request->n_missed_sites != request->n_missed_counts)
		return -EBADMSG;

	int err = program_get(&daemon->registry, &like, &program);

	if (!err)
		applicant->program = program;
	return err;
}

static void send_error(struct peer *peer, int err)
{
	Attach__Reply reply = ATTACH__REPLY__INIT;

	reply.error = -err;
	connection_send(&peer->connection, &reply.base, NULL);
}

static int serve(struct applicant *applicant, const Attach__Request *request, struct answer *answer)
{
	struct connection *connection = &applicant->peer.connection;
	int err = find_program(applicant, request);

	if (err)
		return err;
	if (!request->report_only)
		err = admit(applicant, request, answer);

	bool abandoned = err && connection_is_abandoned(connection);

	if (err && !abandoned)
		return err;
	for (size_t i = 0; i < request->n_missed_sites; i++)
		missed_note(applicant->program, request->missed_sites[i], request->missed_counts[i],
			    request->had_plan);
	applicant->waiting_site = request->waiting_site;
	applicant->had_plan = request->had_plan;
	if (abandoned)
		connection->lost_output = true;
	else if (!request->report_only)
		connection_send(connection, &answer->reply.base, &answer->fds);
	return 0;
}

static void on_frame(struct connection *connection, const uint8_t *message, size_t size)
{
	struct applicant *applicant = (struct applicant *)connection;
	struct answer answer = { .reply = ATTACH__REPLY__INIT };
	const Attach__Request *request =
		wire_unpack(&answer.arena, &attach__request__descriptor, message, size);
	int err = request ? serve(applicant, request, &answer) : -EBADMSG;

	if (err) {
		if (err != -EBADMSG && err != -EPROTONOSUPPORT)
			warnx("process %d cannot attach: %s", applicant->peer.pid, strerror(-err));
		send_error(&applicant->peer, err);
	}
	arena_release(&answer.arena);
	connection_finish(connection);
}

static void on_bad_frame(struct connection *connection, int err, uint32_t length)
{
	(void)length;
	send_error((struct peer *)connection, err);
}

static void on_closed(struct connection *connection)
{
	struct applicant *applicant = (struct applicant *)connection;

	if (applicant->waiting_site && connection->lost_output)
		missed_note(applicant->program, applicant->waiting_site - 1, 1,
			    applicant->had_plan);
	if (applicant->program)
		program_put(applicant->program);
	peer_free(&applicant->peer);
}

static struct account *identify(struct peer *peer)
{
	struct daemon *daemon = peer->listener->owner;

	return account_of_uid(&daemon->registry.quotas, peer->uid);
}

static void turn_away(struct peer *peer)
{
	send_error(peer, -EBUSY);
}

const struct service attach_service = {
	.peer_size = sizeof(struct applicant),
	.handler = {
		.frame_limit = LIMIT_ATTACH_REQUEST,
		.frame = on_frame,
		.bad_frame = on_bad_frame,
		.closed = on_closed,
	},
	.resource = RESOURCE_ATTACH_CONNECTIONS,
	.identify = identify,
	.turn_away = turn_away,
};
