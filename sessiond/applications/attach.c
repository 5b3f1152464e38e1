#include "sessiond/applications/attach.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/log.h"
#include "base/scoped.h"
#include "proto/feature-bits.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"
#include "proto/rundir.h"
#include "sessiond/applications/answer.h"
#include "sessiond/applications/missed.h"
#include "sessiond/consumer/fd-store.h"
#include "sessiond/model/defaults.h"
#include "sessiond/model/gauge-mode.h"
#include "sessiond/model/gauge.h"
#include "sessiond/model/placement.h"
#include "sessiond/model/plan.h"
#include "sessiond/model/scope.h"
#include "sessiond/model/shortfall.h"
#include "sessiond/plans/planner.h"

/* Of one process. Each is a program, which counts against its user's limit on those. */
#define MOST_ADDITIONS 1024

/* One connection, which carries one request and one reply. */
struct application {
	struct peer peer;
	struct frame_fds fds;

	/* Kept until it is known whether the reply got through. */
	struct program *program;
	uint32_t waiting_site;
	bool had_plan;
};

static struct attach_server *server_of(const struct peer *peer)
{
	return peer->listener->owner;
}

static void note_growth(const struct program *program, uint64_t group_id)
{
	struct source *source = registry_find_source(program->registry, group_id);

	if (source && source->type == SOURCE_SEGMENT &&
	    group_of(source)->receipts.group.account == program->account)
		group_check_growth(group_of(source));
}

/*
 * By the sites that it had so far, since those of a module that it has just loaded missed nothing.
 */
static void note_missed_gauges(const struct application *application,
			       const Attach__Request *request)
{
	struct process *process =
		process_find(application->program->registry, application->peer.pid, request->token);

	if (process && process->token == request->token && !planner_refresh(process->program))
		gauges_note_changes(process);
}

static void note_new_user(const struct application *application, const Attach__Request *request)
{
	struct process *process =
		process_find(application->program->registry, application->peer.pid, request->token);

	if (process && process->token == request->token &&
	    process->program->uid != application->program->uid)
		gauge_modes_leave(process);
}

/* A process counts without it, so it is the first thing to do without. */
static void add_stranded_file(struct application *application, const Attach__Request *request,
			      struct answer *answer)
{
	struct stranded_files *files = &server_of(&application->peer)->stranded_files;
	uint64_t id = request->stranded_file ? stranded_file_get(files, application->program) : 0;

	answer->reply.stranded_file = id;
	if (!id || id == request->stranded_file ||
	    !quota_fits(application->peer.account, RESOURCE_UNREAD_DESCRIPTORS,
			answer->fds.count + 1))
		return;
	answer->stranded_fd = stranded_file_open(files, id);
	if (answer->stranded_fd >= 0)
		answer->fds.fds[answer->fds.count++] = answer->stranded_fd;
}

/* So that a move shows however soon the process ends. */
static void note_cgroup(struct process *process, struct answer *answer)
{
	process->cgroup_id = process_cgroup_id(process);

	const char *path = scope_find_cgroup(process->pid, &answer->arena);

	if (path)
		answer->reply.cgroup_digest =
			digest_bytes(DIGEST_START, path, path[1] ? strlen(path) : 0);
}

static int admit(struct application *application, const Attach__Request *request,
		 struct answer *answer)
{
	struct attach_server *server = server_of(&application->peer);
	struct program *program = application->program;
	struct process *process;

	note_missed_gauges(application, request);
	note_new_user(application, request);

	int err = program->is_over_quota ? -EDQUOT
					 : reaper_watch_peer(server->reaper, &application->peer,
							     request->token, program, &process);

	if (err)
		return err;
	process_set_name(process, request->name.data, request->name.len);
	err = planner_refresh(program);
	if (!err)
		err = answer_fill(answer, &application->peer, request, program, process);
	if (!err)
		err = gauges_note_attach(
			process,
			(struct gauge_history){ request->gauges, request->ran_without_plan },
			!answer->shares_gauges);
	if (err)
		return err;
	process->gauges.lacked_room |= answer->shares_gauges && !request->shares_gauges;
	process->frozen_at = request->is_freezing ? program->registry->last_id : 0;
	answer_make_room(answer, request);
	if (scopes_watch_program(program))
		note_cgroup(process, answer);
	add_stranded_file(application, request, answer);
	return answer_journal(answer, server->journal, process);
}

/* What a process feeds of gauges is judged by all of its sites, so those take a whole attach. */
static int admit_addition(struct application *application, const Attach__Request *request,
			  struct answer *answer)
{
	struct program *program = application->program;
	struct process *process =
		process_find(program->registry, application->peer.pid, request->token);

	if (!process || process->token != request->token || process->program->uid != program->uid ||
	    process->additions.count >= MOST_ADDITIONS || program->is_over_quota ||
	    planner_refresh(program) || program->plan.gauge_count || program->plan.has_pairs ||
	    answer_fill(answer, &application->peer, request, program, process) ||
	    answer_journal(answer, server_of(&application->peer)->journal, process) ||
	    process_add_program(process, program))
		return -EAGAIN;
	return 0;
}

static int find_program(struct application *application, const Attach__Request *request)
{
	struct registry *registry = server_of(&application->peer)->registry;
	uint64_t unserved = registry->consumer_features & CONSUMER_FEATURE_ROTATING_SEGMENTS
				    ? 0
				    : ATTACH_FEATURE_TWO_AREAS;
	struct program like = {
		.uid = application->peer.uid,
		.word_size = request->word_size,
		.features = request->features & ATTACH_FEATURES & ~unserved,
		.description = request->sites.data,
		.description_size = request->sites.len,
	};
	struct program *program;

	if (request->protocol_version < PROTOCOL_VERSION)
		return -EPROTONOSUPPORT;
	if ((like.word_size != 32 && like.word_size != 64) ||
	    request->n_missed_sites != request->n_missed_counts)
		return -EBADMSG;

	struct process *former = process_find(registry, application->peer.pid, request->token);
	bool has_missed_events =
		request->n_missed_sites || request->waiting_site || request->brings_missed_file;
	struct scope_ids scopes = { 0 };

	if (former)
		scopes_note_return(former);

	int err = scopes_find(registry, application->peer.pid, like.uid,
			      former ? former->program : NULL, has_missed_events, &scopes);

	like.scopes = scopes.items;
	like.scope_count = scopes.count;
	err = err ?: program_get(registry, &like, &program);
	/* A program whose processes have all gone may be in its way. */
	if (!err && program->is_over_quota) {
		program_put(program);
		stranded_files_collect(&server_of(&application->peer)->stranded_files);
		err = program_get(registry, &like, &program);
	}
	free(scopes.items);
	if (err)
		return err;
	application->program = program;
	scopes_note_placing(former, program);
	return 0;
}

static void send_error(struct peer *peer, int err)
{
	Attach__Reply reply = ATTACH__REPLY__INIT;

	reply.error = -err;
	connection_send(&peer->connection, &reply.base, NULL);
}

/* The first refusals and then ever fewer, since each process that is rejected keeps trying. */
static void log_quota(const struct peer *peer)
{
	struct quotas *quotas = peer->account->quotas;
	uint64_t count = peer->account->refusals[quotas->denial.resource];
	struct refusal refusal;

	if (quotas_explain(quotas, &refusal) && !(count & (count - 1)))
		log_warning("process %d cannot attach: %s", peer->pid, refusal.message);
}

/* What a child of vfork() maps is its parent's, and has to last as long. */
static int replace_by_parent(struct peer *peer)
{
	char path[sizeof("/proc/-2147483648")];
	struct process_status child;
	struct stat parent;

	if (!process_read_status(peer->pid, &child))
		return -ESRCH;
	snprintf(path, sizeof(path), "/proc/%d", child.parent);
	if (stat(path, &parent) < 0 || parent.st_uid != peer->uid)
		return -ESRCH;
	peer->pid = child.parent;
	peer->is_parent = true;
	return 0;
}

static int serve(struct application *application, const Attach__Request *request,
		 struct answer *answer)
{
	struct connection *connection = &application->peer.connection;
	int err = request->is_for_parent ? replace_by_parent(&application->peer) : 0;

	/* A report counts whoever it is from, and its sender may be gone. */
	if (!err || request->report_only)
		err = find_program(application, request);
	if (err)
		return err;
	if (request->grown_group)
		note_growth(application->program, request->grown_group);
	if (request->stale_contexts && !planner_refresh(application->program))
		program_note_stale_contexts(application->program, request->stale_contexts);
	if (defaults_prepare(application->program))
		rules_changed(server_of(&application->peer)->reaper->rules,
			      default_session(application->program)->owner.realm, NULL);
	if (!request->report_only)
		err = (request->is_addition ? admit_addition : admit)(application, request, answer);

	if (err == -EDQUOT) {
		log_quota(&application->peer);
		missed_note_request(application->program, request, true);
		return err;
	}

	bool abandoned = err && connection_is_abandoned(connection);

	if (err && !abandoned)
		return err;
	missed_note_request(application->program, request, false);
	if (request->brings_missed_file && application->fds.count)
		missed_files_add(&server_of(&application->peer)->missed_files, &application->peer,
				 application->program, request, application->fds.fds[0]);
	/* The reply makes the process forget them. */
	if (request->n_missed_sites)
		(void)journal_commit(server_of(&application->peer)->journal);
	application->waiting_site = request->waiting_site;
	application->had_plan = request->waiting_had_plan;
	if (abandoned)
		connection->lost_output = true;
	else if (!request->report_only)
		connection_send(connection, &answer->reply.base, &answer->fds);
	if (answer->fds.count)
		peer_charge_unread_fds(&application->peer, answer->fds.count);
	return 0;
}

static void on_frame(struct connection *connection, const uint8_t *message, size_t size)
{
	struct application *application = (struct application *)connection;
	AUTO_ARENA arena = { 0 };
	const Attach__Request *request =
		wire_unpack(&arena, &attach__request__descriptor, message, size);
	struct answer answer = { .reply = ATTACH__REPLY__INIT, .stranded_fd = -1 };
	int err = request ? serve(application, request, &answer) : -EBADMSG;

	arena_release(&answer.arena);
	auto_close(&answer.stranded_fd);
	if (err) {
		if (err != -EBADMSG && err != -EPROTONOSUPPORT && err != -EDQUOT && err != -ESRCH &&
		    err != -ENOSPC && err != -EAGAIN)
			log_warning("process %d cannot attach: %s", application->peer.pid,
				    strerror(-err));
		send_error(&application->peer, err);
	}
	connection_finish(connection);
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
	struct application *application = (struct application *)connection;

	if (application->waiting_site && connection->lost_output)
		missed_note_event(application->program, application->waiting_site - 1,
				  application->had_plan);
	if (application->program)
		program_put(application->program);
	peer_free(&application->peer);
}

/* Whether anybody could connect by the socket's path. Its alias has no permissions of its own. */
static bool is_open_to_all(const char *run_directory)
{
	char path[PATH_MAX + sizeof("/" RUNDIR_ATTACH_SOCKET)];
	struct stat state;

	snprintf(path, sizeof(path), "%s/%s", run_directory, RUNDIR_ATTACH_SOCKET);
	for (mode_t needed = S_IWOTH; *path; needed = S_IXOTH) {
		if (stat(path, &state) < 0 || !(state.st_mode & needed))
			return false;
		*strrchr(path, '/') = '\0';
	}
	return true;
}

static struct account *identify(struct peer *peer)
{
	struct attach_server *server = server_of(peer);
	struct application *application = (struct application *)peer;

	if (peer->listener == &server->alias && !socket_peer_is_trusted(peer->connection.fd) &&
	    !is_open_to_all(server->run_directory))
		return NULL;
	application->fds.takes_only_one = true;
	peer->connection.received_fds = &application->fds;
	return account_of_uid(&server->registry->quotas, peer->uid);
}

static void reject(struct peer *peer)
{
	log_quota(peer);
	send_error(peer, -EBUSY);
}

static const struct service service = {
	.peer_size = sizeof(struct application),
	.handler = {
		.frame_limit = LIMIT_ATTACH_REQUEST,
		.frame = on_frame,
		.bad_frame = on_bad_frame,
		.closed = on_closed,
	},
	.resource = RESOURCE_ATTACH_CONNECTIONS,
	.identify = identify,
	.reject = reject,
};

int attach_server_start(struct attach_server *server, int fd)
{
	return fd < 0 ? fd
		      : listener_start(&server->listener, fd, &service, server->scheduler, server);
}

void attach_server_listen_at_alias(struct attach_server *server, int socket)
{
	/* As applications spell it. */
	const char *path = *rundir_path() == '/' ? rundir_path() : server->run_directory;
	struct rundir_alias alias;
	int fd = rundir_find_alias(&alias, path) ? rundir_listen_at_alias(&alias, take_fd(&socket))
						 : -ENOENT;
	int err = fd < 0 ? fd
			 : listener_start(&server->alias, fd, &service, server->scheduler, server);

	auto_close(&socket);
	if (err)
		log_warning("processes in a chroot will not find this daemon: %s", strerror(-err));
}

int attach_server_take_reports(struct attach_server *server)
{
	struct fd_bundle *kept = held_fds_find(server->journal->held, HELD_REPORT_SOCKET);
	bool is_kept = kept && kept->fd_count == 1;
	int fd = is_kept ? take_fd(&kept->fds[0])
			 : rundir_listen(server->run_directory, RUNDIR_REPORT_SOCKET, 0666);
	int err =
		fd < 0 ? fd
		       : listener_start(&server->reports, fd, &service, server->scheduler, server);

	if (!err && !is_kept)
		attach_server_refill(server);
	return err;
}

void attach_server_refill(struct attach_server *server)
{
	struct fd_bundle bundle = { .id = HELD_REPORT_SOCKET,
				    .kind = CONSUMER__KIND__KIND_LISTENER,
				    .fds = &server->reports.fd,
				    .fd_count = 1 };

	if (server->reports.service)
		consumer_link_offer(server->journal->held->consumer, &bundle);
}

void attach_server_collect(struct attach_server *server)
{
	missed_files_collect(&server->missed_files);
	stranded_files_collect(&server->stranded_files);
}

void attach_server_stop(struct attach_server *server)
{
	listener_stop(&server->listener);
	if (server->reports.service)
		consumer_link_withdraw(server->journal->held->consumer, server->reports.fd);
	listener_stop(&server->reports);
	listener_stop(&server->alias);
	missed_files_close(&server->missed_files);
	stranded_files_close(&server->stranded_files);
}
