#include "sessiond/service/attach.h"

#include <errno.h>
#include <string.h>

#include "proto/attach.pb-c.h"
#include "proto/bounds.h"
#include "proto/log.h"
#include "proto/scoped.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/missed.h"
#include "sessiond/service/hand-out.h"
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

	/* While its segments wait for room in the consumer's socket. */
	struct hand_out_waiter waiter;
	const Attach__Request *request;
	struct arena arena;
	struct receipt receipt;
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
	if (!err)
		err = unread_check(&applicant->peer, answer->fds.count);
	if (!err)
		err = list_retired(process, request, answer);
	return err ? err : hand_out(daemon, process, &answer->reply);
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

/* A process that a quota turns away hands over its waiting event too. */
static void note_missed(const struct applicant *applicant, const Attach__Request *request,
			bool is_turned_away)
{
	if (!request->n_missed_sites && !is_turned_away)
		return;

	struct miss miss = {
		.program = applicant->program,
		.is_for_quota = request->over_quota,
		.group_ids = request->mapped_groups,
		.group_count = request->n_mapped_groups,
		.allowance = allowance_begin(applicant->program->account),
	};

	for (size_t i = 0; i < request->n_missed_sites; i++) {
		miss.had_plan = i < request->n_missed_had_plan && request->missed_had_plan[i];
		missed_note(&miss, request->missed_sites[i], request->missed_counts[i]);
	}
	miss.is_for_quota = true;
	if (is_turned_away && request->waiting_site)
		missed_note(&miss, request->waiting_site - 1, 1);
}

/* The first refusals and then ever fewer, since each process that is turned away keeps trying. */
static void log_quota(const struct peer *peer)
{
	struct quotas *quotas = peer->connection.account->quotas;
	uint64_t count = peer->connection.account->refusals[quotas->denial.resource];
	struct refusal refusal;

	if (quotas_explain(quotas, &refusal) && !(count & (count - 1)))
		log_warning("process %d cannot attach: %s", peer->pid, refusal.message);
}

static int serve(struct applicant *applicant, const Attach__Request *request, struct answer *answer)
{
	struct connection *connection = &applicant->peer.connection;
	int err = applicant->program ? 0 : find_program(applicant, request);

	if (err)
		return err;
	if (!request->report_only)
		err = admit(applicant, request, answer);

	if (err == -EDQUOT) {
		log_quota(&applicant->peer);
		note_missed(applicant, request, true);
		return err;
	}

	bool abandoned = err && connection_is_abandoned(connection);

	if (err && !abandoned)
		return err;
	note_missed(applicant, request, false);
	/* The reply makes the process forget them. */
	if (request->n_missed_sites)
		(void)journal_commit(applicant->peer.listener->owner);
	applicant->waiting_site = request->waiting_site;
	applicant->had_plan = request->waiting_had_plan;
	if (abandoned)
		connection->lost_output = true;
	else if (!request->report_only)
		connection_send(connection, &answer->reply.base, &answer->fds);
	if (answer->fds.count)
		unread_note(&applicant->peer, answer->fds.count);
	return 0;
}

static void on_turn_to_answer(struct hand_out_waiter *waiter);

/* Serving a request again finds all that it made the first time. */
static int wait_for_consumer(struct applicant *applicant, const Attach__Request *request)
{
	if (!applicant->request)
		applicant->request = wire_copy(&applicant->arena, &request->base);
	if (!applicant->request)
		return -ENOMEM;
	if (!applicant->receipt.amount)
		quota_force(&applicant->receipt, applicant->peer.connection.account,
			    RESOURCE_BUFFER_MEMORY, arena_size(&applicant->arena));
	applicant->waiter.resume = on_turn_to_answer;
	hand_out_wait(applicant->peer.listener->owner, &applicant->waiter);
	connection_hold(&applicant->peer.connection);
	return -EINPROGRESS;
}

/* @request is NULL if it was no message. */
static void respond(struct applicant *applicant, const Attach__Request *request)
{
	struct answer answer = { .reply = ATTACH__REPLY__INIT };
	int err = request ? serve(applicant, request, &answer) : -EBADMSG;

	arena_release(&answer.arena);
	if (err == -EINPROGRESS)
		err = wait_for_consumer(applicant, request);
	if (err == -EINPROGRESS)
		return;
	if (err) {
		if (err != -EBADMSG && err != -EPROTONOSUPPORT && err != -EDQUOT && err != -ESRCH &&
		    err != -ENOSPC)
			log_warning("process %d cannot attach: %s", applicant->peer.pid,
				    strerror(-err));
		send_error(&applicant->peer, err);
	}
	connection_finish(&applicant->peer.connection);
}

static void on_turn_to_answer(struct hand_out_waiter *waiter)
{
	struct applicant *applicant = caa_container_of(waiter, struct applicant, waiter);

	connection_release(&applicant->peer.connection);
	respond(applicant, applicant->request);
}

static void on_frame(struct connection *connection, const uint8_t *message, size_t size)
{
	AUTO_ARENA arena = { 0 };

	respond((struct applicant *)connection,
		wire_unpack(&arena, &attach__request__descriptor, message, size));
}

static void on_bad_frame(struct connection *connection, int err, uint32_t length)
{
	(void)length;
	if (err == -EDQUOT)
		log_quota((struct peer *)connection);
	send_error((struct peer *)connection, err == -EDQUOT ? -EBUSY : err);
}

static void on_closed(struct connection *connection)
{
	struct applicant *applicant = (struct applicant *)connection;

	if (applicant->waiting_site && connection->lost_output)
		missed_note(&(struct miss){ .program = applicant->program,
					    .had_plan = applicant->had_plan,
					    .allowance = allowance_begin(connection->account) },
			    applicant->waiting_site - 1, 1);
	if (applicant->program)
		program_put(applicant->program);
	arena_release(&applicant->arena);
	quota_refund(&applicant->receipt);
	peer_free(&applicant->peer);
}

static struct account *identify(struct peer *peer)
{
	struct daemon *daemon = peer->listener->owner;

	return account_of_uid(&daemon->registry.quotas, peer->uid);
}

static void turn_away(struct peer *peer)
{
	log_quota(peer);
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
