#include "consumerd/peer.h"

#include <err.h>
#include <string.h>

#include "consumerd/connection.h"
#include "consumerd/read-reply.h"
#include "consumerd/source/counter.h"
#include "proto/bounds.h"

struct peer {
	struct peer_host *host;
	struct connection *connection; /* NULL once closed */
	uint32_t cpu_count;            /* 0 before Hello */
	size_t references;             /* its connection and its jobs */
};

/* One request, from its arrival to its reply. */
struct job {
	uv_work_t work;
	struct peer *peer;
	Consumer__Request *request;
	const struct command *command;
	int fd; /* the descriptor that came with it, or -1 */

	/* The outcome: either a whole reply, or what to make one from. */
	struct packet *reply;
	int err;
	char *message;

	struct source *opened;
};

/* Each step is optional, gives 0 or -errno, and is skipped after an error. */
struct command {
	int (*on_worker)(struct job *job);
	int (*on_loop)(struct job *job); /* then, unless the peer has gone meanwhile */
	bool is_first;
	bool is_last;
};

static int hello(struct job *job)
{
	const Consumer__Hello *hello = job->request->hello;

	if (hello->protocol_version < PROTOCOL_VERSION_OLDEST)
		return -EPROTONOSUPPORT;
	if (!hello->cpu_count || hello->cpu_count > LIMIT_CPUS)
		return -EINVAL;
	job->peer->cpu_count = hello->cpu_count;
	registry_clear(job->peer->host->registry);
	return 0;
}

static int add_segment(struct job *job)
{
	const Consumer__AddSegment *request = job->request->add_segment;
	struct peer_host *host = job->peer->host;
	struct source *source = NULL;
	/* The kernel drops a descriptor that there is no room for. */
	int err = job->fd < 0
			  ? -EMFILE
			  : segment_source_new(take_fd(&job->fd), job->peer->cpu_count,
					       request->max_key_count, &host->mappings, &source);

	/* sessiond need not wait for a reply, so the error also has to be there when it reads. */
	if (err)
		source = failed_source_new(err);
	int add_err = source ? registry_add(host->registry, request->source, source) : 0;

	return err ? err : add_err;
}

static int open_counter(struct job *job)
{
	const Consumer__OpenCounter *request = job->request->open_counter;
	struct counter_options options = {
		.event = request->event,
		.cpu_count = job->peer->cpu_count,
		.scope_pid = request->scope_pid,
		.from_exec = request->from_exec,
	};
	int err = counter_open(&options, &job->opened, &job->message);

	if (!err && !request->source)
		source_destroy(TAKE(job->opened));
	return err;
}

static int keep_counter(struct job *job)
{
	if (!job->opened)
		return 0;
	return registry_add(job->peer->host->registry, job->request->open_counter->source,
			    TAKE(job->opened));
}

static int read_sources(struct job *job)
{
	job->reply =
		read_reply_new(job->peer->host->registry, job->request->id, job->request->read);
	return job->reply ? 0 : -ENOMEM;
}

static int release(struct job *job)
{
	const Consumer__Sources *request = job->request->release;

	for (size_t i = 0; i < request->n_sources; i++)
		registry_remove(job->peer->host->registry, request->sources[i]);
	return 0;
}

static const struct command commands[] = {
	[CONSUMER__REQUEST__BODY_HELLO] = { .on_loop = hello, .is_first = true },
	[CONSUMER__REQUEST__BODY_ADD_SEGMENT] = { .on_loop = add_segment },
	[CONSUMER__REQUEST__BODY_OPEN_COUNTER] = { .on_worker = open_counter,
						   .on_loop = keep_counter },
	[CONSUMER__REQUEST__BODY_READ] = { .on_worker = read_sources },
	[CONSUMER__REQUEST__BODY_RELEASE] = { .on_loop = release },
	[CONSUMER__REQUEST__BODY_SHUT_DOWN] = { .is_last = true },
};

static void peer_release(struct peer *peer)
{
	if (--peer->references == 0)
		free(peer);
}

void peer_close(struct peer *peer)
{
	connection_close(TAKE(peer->connection));
	peer_release(peer);
}

static void leave(struct peer *peer, bool shut_down)
{
	struct peer_host *host = peer->host;

	peer_close(peer);
	host->peer_left(host, shut_down);
}

static void on_ended(void *owner, int err)
{
	if (err)
		warnx("hanging up on the session daemon: %s", strerror(-err));
	leave(owner, false);
}

static void job_free(struct job *job)
{
	if (job->opened)
		registry_discard(job->peer->host->registry, job->opened);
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
			warnx("a request failed: %s", strerror(-job->err));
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

/* protobuf-c leaves a body that it does not know unset, which gives a row with nothing in it. */
static const struct command *find_command(const Consumer__Request *request)
{
	size_t body = request->body_case;

	return &commands[body < ARRAY_LENGTH(commands) ? body : CONSUMER__REQUEST__BODY__NOT_SET];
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
		.command = find_command(request),
		.fd = fds->count ? fds->fds[--fds->count] : -1,
	};
	peer->references++;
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
