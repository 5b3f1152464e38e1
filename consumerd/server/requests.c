#include "consumerd/server/requests.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "consumerd/follow/cgroup.h"
#include "consumerd/read/reply.h"
#include "consumerd/server/following.h"
#include "consumerd/source/counter.h"
#include "consumerd/tracer/task-log.h"
#include "consumerd/tracer/update.h"
#include "kernel/listing/listing.h"
#include "proto/feature-bits.h"
#include "proto/fixed-limits.h"

int job_set_reply(struct job *job, Consumer__Reply *reply)
{
	reply->id = job->request->id;
	job->reply = packet_new(&reply->base);
	return job->reply ? 0 : -ENOMEM;
}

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
	greeting.features = CONSUMER_FEATURES;
	greeting.pid = getpid();
	greeting.instance = host->instance;
	reply.greeting = &greeting;
	return job_set_reply(job, &reply);
}

/* The peer has it until it leaves, since its frame may have to wait. */
static int lend_socket(struct peer *peer)
{
	if (peer->lent_socket < 0)
		peer->lent_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (peer->lent_socket < 0)
		return 0;
	return send_parts(peer, &(struct fd_bundle){ .id = CONSUMER__SOURCE__SOURCE_LENT_SOCKET,
						     .kind = CONSUMER__KIND__KIND_LISTENER,
						     .fds = &peer->lent_socket,
						     .fd_count = 1 });
}

static void note_directories(char **variables, const Consumer__Hello *hello)
{
	free(TAKE(variables[0]));
	free(TAKE(variables[1]));
	if (!*hello->state_directory ||
	    asprintf(&variables[1], "TALLY_STATEDIR=%s", hello->state_directory) < 0)
		variables[1] = NULL;
	else if (asprintf(&variables[0], "TALLY_RUNDIR=%s", hello->run_directory) < 0)
		variables[0] = NULL;
}

static int hello(struct job *job)
{
	const Consumer__Hello *hello = job->request->hello;

	if (hello->protocol_version < PROTOCOL_VERSION)
		return -EPROTONOSUPPORT;
	if (!hello->cpu_count || hello->cpu_count > LIMIT_CPUS)
		return -EINVAL;
	job->peer->cpu_count = hello->cpu_count;
	note_directories(job->peer->host->sessiond_variables, hello);
	if (!hello->resume)
		registry_clear(job->peer->host->registry);

	int err = registry_for_each(job->peer->host->registry, hand_over, job->peer);

	if (!err && hello->wants_socket)
		err = lend_socket(job->peer);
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
			  : segment_source_new(
				    take_fd(&job->fd), job->peer->cpu_count, request->max_key_count,
				    segment_format_of(request->has_two_areas, request->is_large),
				    &host->mappings, &source);

	if (!err && request->has_two_areas)
		segment_source_expect_canary(source);
	return add_or_fail(host, request->source, source, err);
}

/* Leaves in @bundle the descriptors that it does not take. */
static int source_adopt(struct fd_bundle *bundle, struct source **out)
{
	switch (bundle->kind) {
	case CONSUMER__KIND__KIND_COUNTER:
		return counter_adopt(bundle, out);
	case CONSUMER__KIND__KIND_BPF:
		return tracer_adopt(bundle, out);
	default: /* also a kind of a newer release, which its session daemon may want back */
		return source_keep(bundle, out);
	}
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
	err = add_or_fail(job->peer->host, part->source, source, err);

	/*
	 * It may have gained its pool just now, and nothing may count there that a kill would lose.
	 */
	if (!err && tracer_of(source) && tracer_of(source)->store.hashed_limit) {
		err = hand_over(job->peer, source);
		peer_await_delivery(job->peer);
	}
	return err;
}

static int keep_counter(struct job *job)
{
	int err = keep_opened(job, job->request->open_counter->source);

	if (err)
		free(TAKE(job->reply));
	return err;
}

/* The sites of a probe are one event, which has the fields that any of them has. */
static int add_sites(struct arena *arena, Tracer__Event *event, const struct kernel_event *sites)
{
	size_t most = 0;

	for (size_t i = 0; i < event->site_count; i++)
		most += sites[i].field_count;
	event->fields = wire_new_list(arena, &tracer__field__descriptor, most);
	if (!event->fields)
		return -ENOMEM;
	for (const struct kernel_event *site = sites; site < sites + event->site_count; site++) {
		if (site->shortfall)
			event->shortfall = site->shortfall;
		for (size_t i = 0; i < site->field_count; i++) {
			size_t at = 0;

			while (at < event->n_fields &&
			       strcmp(event->fields[at]->name, site->fields[i].name) != 0)
				at++;

			struct field_range range = recipe_range(&site->recipes[i]);

			event->fields[at]->lowest = MIN(event->fields[at]->lowest, range.lowest);
			event->fields[at]->highest = MAX(event->fields[at]->highest, range.highest);
			if (at < event->n_fields)
				continue;
			event->fields[at]->name = wire_string(site->fields[i].name);
			event->fields[at]->decoding = site->fields[i].decoding;
			event->fields[event->n_fields++]->type = site->fields[i].type;
		}
	}
	return 0;
}

static int describe_events(struct arena *arena, const struct kernel_events *found,
			   Tracer__Events *list)
{
	list->events = wire_new_list(arena, &tracer__event__descriptor, found->count);
	if (!list->events)
		return -ENOMEM;
	for (size_t next = 0; next < found->count;) {
		const struct kernel_event *first = &found->items[next];
		Tracer__Event *event = list->events[list->n_events++];

		event->type = first->type;
		event->provider = first->provider;
		event->name = first->name;
		event->instance = first->type == KERNEL_EVENT_TRACEPOINT ? first->tracepoint.id
									 : first->instance;
		event->shortfall = wire_string(attach_shortfall(first));
		for (; next < found->count && event_is_named(&found->items[next], event); next++)
			event->site_count++;
		if (add_sites(arena, event, first))
			return -ENOMEM;
	}
	return 0;
}

static int describe_files(struct arena *arena, const struct probed_files *files,
			  Tracer__Events *list)
{
	list->files = wire_new_list(arena, &tracer__file__descriptor, files->count);
	if (!list->files)
		return -ENOMEM;
	array_for_each (file, files) {
		Tracer__File *to = list->files[list->n_files++];

		to->device = file->device;
		to->inode = file->inode;
		to->stamp = file->stamp;
		to->path = file->path;
		to->is_earlier = file->is_earlier;
		to->is_foreign = file->is_foreign;
		to->is_presumed = file->is_presumed;
		to->sites = file->sites;
		to->fields = file->fields;
	}
	return 0;
}

/* The first query that finds nothing gives the reply its error. */
static int answer_query(struct arena *arena, struct event_lookup *lookup, size_t query,
			Tracer__Events *events, Consumer__Reply *reply)
{
	struct fault fault;
	const struct kernel_events *found = event_lookup_find(lookup, query, &fault);

	if ((found && describe_events(arena, found, events)) ||
	    (lookup->found && describe_files(arena, &lookup->found[query].files, events)))
		return -ENOMEM;
	if (found || reply->error)
		return 0;
	reply->error = ENOENT;
	reply->events->status = lookup->status;
	reply->is_absent = lookup->found && lookup->found[query].is_absent;
	reply->message = arena_printf(arena, "%s", fault.message);
	return reply->message ? 0 : -ENOMEM;
}

static int find_events(struct job *job)
{
	Tracer__Query *queries[1 + LIMIT_SINCE] = { job->request->find_events };
	__attribute__((cleanup(event_lookup_release))) struct event_lookup lookup = {
		.cache = &job->peer->host->cache,
		.queries = queries,
		.query_count = 1,
		.discovers = true,
	};
	Consumer__Reply reply = CONSUMER__REPLY__INIT;
	Tracer__Events events = TRACER__EVENTS__INIT;
	AUTO_ARENA arena = { 0 };

	for (size_t i = 0; i < queries[0]->n_beginnings && i < LIMIT_SINCE; i++)
		queries[lookup.query_count++] = queries[0]->beginnings[i];
	reply.events = &events;
	events.n_beginnings = lookup.query_count - 1;
	events.beginnings = wire_new_list(&arena, &tracer__events__descriptor, events.n_beginnings);
	if (!events.beginnings)
		return -ENOMEM;
	for (size_t i = 0; i < lookup.query_count; i++)
		if (answer_query(&arena, &lookup, i, i ? events.beginnings[i - 1] : &events,
				 &reply))
			return -ENOMEM;
	/* An end is of no use without all of its beginnings. */
	if (reply.error)
		events.n_events = 0;
	return job_set_reply(job, &reply);
}

struct setting {
	const Tracer__Plan *plan;
	struct kernel_cache *cache;
	struct outcome outcome;
	struct fault fault;
	bool was_found;
	int err;
};

static void update(struct source *source, uint64_t id, void *context)
{
	struct setting *setting = context;
	struct tracer *tracer = tracer_of(source);

	(void)id;
	setting->was_found = source;
	setting->err =
		tracer ? tracer_update(tracer, setting->plan, setting->cache, &setting->outcome)
		       : -ENOENT;
	if (setting->err)
		fault_from_call(&setting->fault, setting->err, "change the channel's BPF programs");
}

static bool lacks_cgroup(const Tracer__Plan *plan)
{
	struct cgroup_place place = { 0 };

	for (size_t i = 0; i < plan->n_scopes && !place.is_absent; i++)
		if (*plan->scopes[i]->cgroup)
			cgroup_find_place(&place, plan->scopes[i]->cgroup, NULL);
	return place.is_absent;
}

static int set_tracer(struct job *job)
{
	const Tracer__Plan *plan = job->request->set_tracer;
	struct setting setting = { .plan = plan, .cache = &job->peer->host->cache };
	Consumer__Reply reply = CONSUMER__REPLY__INIT;
	AUTO(source) source = NULL;

	if (plan->source)
		registry_visit(job->peer->host->registry, &plan->source, 1, update, &setting);
	if (!setting.was_found && (plan->is_new || !plan->source)) {
		setting.err = tracer_create(job->peer->cpu_count, plan->max_key_count, &source,
					    &setting.fault);
		if (!setting.err)
			update(source, plan->source, &setting);
	}
	if (plan->source && !setting.err)
		job->opened = TAKE(source);
	if (plan->source && setting.outcome.retired.count)
		job->retired = retired_links_new(&setting.outcome.retired,
						 &setting.cache->detaching_count);
	reply.error = -setting.err;
	reply.message = setting.err ? setting.fault.message : reply.message;
	reply.failures = setting.outcome.failures.items;
	reply.n_failures = setting.outcome.failures.count;
	reply.is_absent = !plan->source && !reply.error && !reply.n_failures && lacks_cgroup(plan);

	int err = job_set_reply(job, &reply);

	outcome_release(&setting.outcome);
	return err;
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

static int open_task_log(struct job *job)
{
	struct fault fault = { .message = "" };
	int err = task_log_open(&job->peer->host->cache.offsets, &job->opened, &fault);

	if (err && *fault.message)
		job->message = strdup(fault.message);
	return err;
}

static int keep_task_log(struct job *job)
{
	forget(job->peer, CONSUMER__SOURCE__SOURCE_TASK_LOG);
	return keep_opened(job, CONSUMER__SOURCE__SOURCE_TASK_LOG);
}

static int read_sources(struct job *job)
{
	job->reply =
		read_reply_new(job->peer->host->registry, job->request->id, job->request->read);
	return job->reply ? 0 : -ENOMEM;
}

struct reclaiming {
	const Consumer__Reclamation *order;
	int err;
};

static void reclaim_source(struct source *source, uint64_t id, void *context)
{
	struct reclaiming *reclaiming = context;
	int err = source && source->ops->reclaim ? source->ops->reclaim(source, reclaiming->order)
						 : 0;

	(void)id;
	if (err)
		reclaiming->err = err;
}

/* One source's failure does not hold the others up. */
static int reclaim(struct job *job)
{
	const Consumer__Reclaim *request = job->request->reclaim;
	struct reclaiming reclaiming = { 0 };

	for (size_t i = 0; i < request->n_reclamations; i++) {
		reclaiming.order = request->reclamations[i];
		registry_visit(job->peer->host->registry, &reclaiming.order->source, 1,
			       reclaim_source, &reclaiming);
	}
	return reclaiming.err;
}

DEFINE_AUTO(catalogue, catalogue_free)

static int list_events(struct job *job)
{
	const Consumer__ListEvents *request = job->request->list_events;
	enum rule_type type = (enum rule_type)request->rule_type;
	Consumer__Reply reply = CONSUMER__REPLY__INIT;
	struct fault fault = { .message = "there is no list of that type of event" };
	AUTO(catalogue) catalogue = catalogue_create();
	AUTO_FREE uint8_t *bytes = NULL;
	size_t size;

	if (!catalogue)
		return -ENOMEM;
	if (!rule_type_is_listed(type) ||
	    kernel_list_events(catalogue, type, request->glob, &bytes, &size, &fault)) {
		reply.error = ENODATA;
		reply.message = fault.message;
	} else {
		reply.listing = (ProtobufCBinaryData){ size, bytes };
	}
	return job_set_reply(job, &reply);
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
	[CONSUMER__REQUEST__BODY_OPEN_COUNTER] = { .on_worker = following_open_counter,
						   .on_loop = keep_counter },
	[CONSUMER__REQUEST__BODY_READ] = { .on_worker = read_sources },
	[CONSUMER__REQUEST__BODY_LIST_EVENTS] = { .on_worker = list_events },
	[CONSUMER__REQUEST__BODY_RELEASE] = { .on_loop = release },
	[CONSUMER__REQUEST__BODY_SHUT_DOWN] = { .is_last = true },
	[CONSUMER__REQUEST__BODY_ADOPT] = { .on_loop = adopt },
	[CONSUMER__REQUEST__BODY_FIND_EVENTS] = { .on_worker = find_events },
	[CONSUMER__REQUEST__BODY_SET_TRACER] = { .on_worker = set_tracer, .on_loop = keep_tracer },
	[CONSUMER__REQUEST__BODY_RECLAIM] = { .on_worker = reclaim },
	[CONSUMER__REQUEST__BODY_WATCH] = { .on_worker = following_survey,
					    .on_loop = following_listen },
	[CONSUMER__REQUEST__BODY_OPEN_TASK_LOG] = { .on_worker = open_task_log,
						    .on_loop = keep_task_log },
};

/* protobuf-c leaves a body that it does not know unset, which gives a row with nothing in it. */
const struct command *command_find(const Consumer__Request *request)
{
	size_t body = request->body_case;

	return &commands[body < ARRAY_LENGTH(commands) ? body : CONSUMER__REQUEST__BODY__NOT_SET];
}
