#include "consumerd/server/requests.h"

#include "consumerd/read/reply.h"
#include "consumerd/server/adopt.h"
#include "consumerd/server/event-list.h"
#include "consumerd/server/tracer-requests.h"
#include "consumerd/source/counter.h"
#include "proto/fixed-limits.h"

static int send_parts(struct peer *peer, const struct fd_bundle *bundle)
{
	Consumer__Reply reply = CONSUMER__REPLY__INIT;
	Consumer__Part part;

	reply.part = &part;
	for (size_t i = 0; i < fd_bundle_part_count(bundle); i++) {
		int fd = fd_bundle_get_part(bundle, i, &part);
		struct packet *packet = packet_new(&reply.base);

		if (!packet)
			return -ENOMEM;
		packet->fd = fd;
		packet->tag = (int64_t)bundle->id;
		connection_send_packet(&peer->connection, packet);
	}
	return 0;
}

/* The session daemon's new copy replaces any that it had. */
static int hand_over(void *peer, const struct source *source)
{
	struct fd_bundle bundle = { 0 };

	if (!source->ops->describe)
		return 0;
	int err = source->ops->describe(source, &bundle);

	bundle.id = source->id;
	if (!err)
		err = send_parts(peer, &bundle);
	fd_bundle_forget(&bundle);
	return err;
}

static void forget(struct peer *peer, uint64_t id)
{
	connection_withdraw(&peer->connection, (int64_t)id);
	registry_remove(peer->host->registry, id);
}

/* Registers what the job opened, if anything, and gives the session daemon its copy. */
static int keep_opened(struct job *job, uint64_t id)
{
	struct source *source = TAKE(job->opened);

	if (!source)
		return 0;
	int err = registry_add(job->peer->host->registry, id, source);

	if (err)
		return err;
	err = hand_over(job->peer, source);
	if (err)
		forget(job->peer, id);
	return err;
}

static int greet(struct job *job)
{
	Consumer__Greeting greeting = CONSUMER__GREETING__INIT;
	Consumer__Reply reply = CONSUMER__REPLY__INIT;
	struct peer_host *host = job->peer->host;

	if (!host->instance)
		host->instance = uv_hrtime();
	greeting.release = TALLY_RELEASE;
	greeting.pid = getpid();
	greeting.instance = host->instance;
	reply.id = job->request->id;
	reply.greeting = &greeting;
	job->reply = packet_new(&reply.base);
	return job->reply ? 0 : -ENOMEM;
}

static int hello(struct job *job)
{
	const Consumer__Hello *hello = job->request->hello;

	if (hello->protocol_version < PROTOCOL_VERSION_OLDEST)
		return -EPROTONOSUPPORT;
	if (!hello->cpu_count || hello->cpu_count > LIMIT_CPUS)
		return -EINVAL;
	job->peer->cpu_count = hello->cpu_count;
	if (!hello->resume)
		registry_clear(job->peer->host->registry);

	int err = registry_for_each(job->peer->host->registry, hand_over, job->peer);

	return err ? err : greet(job);
}

/* sessiond need not wait for a reply, so @err also has to be there when it reads. */
static int add_or_fail(struct peer_host *host, uint64_t id, struct source *source, int err)
{
	if (err)
		source = failed_source_new(err);
	int add_err = source ? registry_add(host->registry, id, source) : 0;

	return err ? err : add_err;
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

	return add_or_fail(host, request->source, source, err);
}

static int adopt(struct job *job)
{
	const Consumer__Part *part = job->request->adopt;
	struct fd_bundle *bundle = &job->peer->arriving;
	struct source *source = NULL;
	int whole = fd_bundle_put_part(bundle, part, take_fd(&job->fd));

	if (!whole)
		return 0;
	int err = whole < 0 ? whole : source_adopt(bundle, &source);

	fd_bundle_close(bundle);
	return add_or_fail(job->peer->host, part->source, source, err);
}

static int open_counter(struct job *job)
{
	const Consumer__OpenCounter *request = job->request->open_counter;
	int err = counter_open(request, job->peer->cpu_count, &job->opened, &job->message);

	if (!err && !request->source)
		source_destroy(TAKE(job->opened));
	return err;
}

static int keep_counter(struct job *job)
{
	return keep_opened(job, job->request->open_counter->source);
}

static int find_events(struct job *job)
{
	job->reply = request_find_events(job->request, job->peer->host);
	return job->reply ? 0 : -ENOMEM;
}

static int set_tracer(struct job *job)
{
	job->reply = request_set_tracer(job->request, job->peer->host, job->peer->cpu_count,
					&job->opened, &job->retired);
	return job->reply ? 0 : -ENOMEM;
}

static int keep_tracer(struct job *job)
{
	uint64_t id = job->request->set_tracer->source;
	const struct source *changed = registry_find(job->peer->host->registry, id);
	int err = changed ? hand_over(job->peer, changed) : keep_opened(job, id);

	if (err)
		free(TAKE(job->reply));
	return err;
}

static int read_sources(struct job *job)
{
	job->reply =
		read_reply_new(job->peer->host->registry, job->request->id, job->request->read);
	return job->reply ? 0 : -ENOMEM;
}

static int list_events(struct job *job)
{
	job->reply = event_list_new(job->request->id, job->request->list_events);
	return job->reply ? 0 : -ENOMEM;
}

static int release(struct job *job)
{
	const Consumer__Sources *request = job->request->release;

	for (size_t i = 0; i < request->n_sources; i++)
		forget(job->peer, request->sources[i]);
	return 0;
}

static const struct command commands[] = {
	[CONSUMER__REQUEST__BODY_HELLO] = { .on_loop = hello, .is_first = true },
	[CONSUMER__REQUEST__BODY_ADD_SEGMENT] = { .on_loop = add_segment },
	[CONSUMER__REQUEST__BODY_OPEN_COUNTER] = { .on_worker = open_counter,
						   .on_loop = keep_counter },
	[CONSUMER__REQUEST__BODY_READ] = { .on_worker = read_sources },
	[CONSUMER__REQUEST__BODY_LIST_EVENTS] = { .on_worker = list_events },
	[CONSUMER__REQUEST__BODY_RELEASE] = { .on_loop = release },
	[CONSUMER__REQUEST__BODY_SHUT_DOWN] = { .is_last = true },
	[CONSUMER__REQUEST__BODY_ADOPT] = { .on_loop = adopt },
	[CONSUMER__REQUEST__BODY_FIND_EVENTS] = { .on_worker = find_events },
	[CONSUMER__REQUEST__BODY_SET_TRACER] = { .on_worker = set_tracer, .on_loop = keep_tracer },
};

/* protobuf-c leaves a body that it does not know unset, which gives a row with nothing in it. */
const struct command *command_find(const Consumer__Request *request)
{
	size_t body = request->body_case;

	return &commands[body < ARRAY_LENGTH(commands) ? body : CONSUMER__REQUEST__BODY__NOT_SET];
}
