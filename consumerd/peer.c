#include "consumerd/peer.h"

#include <string.h>

#include "base/log.h"
#include "consumerd/command.h"

static void peer_release(struct peer *peer)
{
	if (--peer->references)
		return;
	if (peer->reports_leaving)
		peer->host->peer_left(peer->host, false);
	free(peer);
}

void peer_close(struct peer *peer)
{
	peer->reports_leaving = false;
	if (!peer->connection)
		return;
	connection_close(TAKE(peer->connection));
	fd_bundle_close(&peer->arriving);
	peer_release(peer);
}

/* The next peer waits for this one's jobs, so that it finds no source half changed. */
static void leave(struct peer *peer, bool shut_down)
{
	peer->references++;
	peer_close(peer);
	if (shut_down)
		peer->host->peer_left(peer->host, true);
	peer->reports_leaving = !shut_down;
	peer_release(peer);
}

static void on_ended(void *owner, int err)
{
	if (err)
		log_error("hanging up on the session daemon: %s", strerror(-err));
	leave(owner, false);
}

static void job_free(struct job *job)
{
	if (job->opened)
		registry_discard(job->peer->host->registry, job->opened);
	if (job->retired)
		registry_discard(job->peer->host->registry, job->retired);
	if (job->fd >= 0)
		close(job->fd);
	free(job->reply);
	free(job->message);
	consumer__request__free_unpacked(job->request, NULL);
	peer_release(job->peer);
	free(job);
}

static int send_reply(struct job *job)
{
	Consumer__Reply reply = CONSUMER__REPLY__INIT;

	reply.id = job->request->id;
	reply.error = -job->err;
	if (job->err)
		reply.message = job->message ? job->message : strerror(-job->err);
	if (!reply.id) {
		if (job->err)
			log_warning("a request failed: %s", strerror(-job->err));
		return 0;
	}
	if (!job->reply)
		job->reply = packet_new(&reply.base);
	if (!job->reply)
		return -ENOMEM;
	connection_send(job->peer->connection, TAKE(job->reply));
	return 0;
}

static void conclude(struct job *job)
{
	if (!job->err && job->command->on_loop)
		job->err = job->command->on_loop(job);
	int err = send_reply(job);

	if (job->command->is_last)
		leave(job->peer, true);
	else if (err) /* sessiond would wait for that reply for ever. */
		on_ended(job->peer, err);
}

static void finish(uv_work_t *work, int status)
{
	struct job *job = work->data;

	(void)status;
	if (job->peer->connection)
		conclude(job);
	job_free(job);
}

static void run_on_worker(uv_work_t *work)
{
	struct job *job = work->data;

	job->err = job->command->on_worker(job);
}

static int admit(const struct job *job)
{
	const struct command *command = job->command;
	bool greeted = job->peer->cpu_count != 0;

	if (command->is_last)
		return 0;
	if (!command->on_worker && !command->on_loop)
		return -EOPNOTSUPP;
	return command->is_first == greeted ? -EPROTO : 0;
}

static int on_frame(void *owner, const uint8_t *bytes, size_t size, struct frame_fds *fds)
{
	struct peer *peer = owner;
	struct job *job = malloc(sizeof(*job));

	if (!job)
		return -ENOMEM;
	Consumer__Request *request = consumer__request__unpack(NULL, size, bytes);

	if (!request) {
		free(job);
		return -EBADMSG;
	}
	*job = (struct job){
		.work.data = job,
		.peer = peer,
		.request = request,
		.command = command_find(request),
		.fd = fds->count ? fds->fds[--fds->count] : -1,
	};
	peer->references++;
	if (!request->id)
		connection_allow_nap(peer->connection);
	job->err = admit(job);
	if (!job->err && job->command->on_worker)
		uv_queue_work(peer->host->loop, &job->work, run_on_worker, finish);
	else
		finish(&job->work, 0);
	return 0;
}

int peer_new(struct peer_host *host, int socket, struct peer **out)
{
	static const struct connection_handlers handlers = { .frame = on_frame, .ended = on_ended };
	AUTO_CLOSE int fd = socket;
	AUTO_FREE struct peer *peer = malloc(sizeof(*peer));

	if (!peer)
		return -ENOMEM;
	*peer = (struct peer){ .host = host, .references = 1 };
	int err = connection_new(host->loop, take_fd(&fd), &handlers, peer, &peer->connection);

	if (!err)
		*out = TAKE(peer);
	return err;
}
