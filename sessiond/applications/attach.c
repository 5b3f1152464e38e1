#include "sessiond/applications/attach.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/scoped.h"
#include "proto/attach.pb-c.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"
#include "sessiond/applications/answer.h"
#include "sessiond/applications/hand-out.h"
#include "sessiond/applications/reaper.h"
#include "sessiond/model/missed.h"
#include "sessiond/plans/planner.h"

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
	if (!err)
		err = answer_fill(answer, &applicant->peer, request, process);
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
	struct quotas *quotas = peer->account->quotas;
	uint64_t count = peer->account->refusals[quotas->denial.resource];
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
		quota_force(&applicant->receipt, applicant->peer.account, RESOURCE_BUFFER_MEMORY,
			    arena_size(&applicant->arena));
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
					    .allowance = allowance_begin(applicant->peer.account) },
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
