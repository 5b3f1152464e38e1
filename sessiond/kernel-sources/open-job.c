#include "sessiond/kernel-sources/open-job.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "sessiond/lifecycle/daemon.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/counter.h"
#include "sessiond/model/process.h"
#include "sessiond/queue/queue.h"

struct open_job {
	struct job job;
	uint64_t source_id;
};

static bool fail_if_reused(struct counter *counter)
{
	const struct counter_identity *identity = &counter->identity;
	char why[64];

	if (!pid_is_reused(identity->scope_pid, identity->scope_started_at))
		return false;
	snprintf(why, sizeof(why), "process %" PRIu32 " has exited", identity->scope_pid);
	counter_fail(counter, why);
	return true;
}

static struct counter *next_unopened(const struct session *session)
{
	struct channel *channel;
	struct source *source;

	cds_list_for_each_entry (channel, &session->channels, link)
		if (channel->config.type == CHANNEL_KERNEL)
			cds_list_for_each_entry (source, &channel->sources, link)
				if (source->type == SOURCE_COUNTER && !source->ended &&
				    counter_of(source)->state == COUNTER_UNOPENED &&
				    !fail_if_reused(counter_of(source)))
					return counter_of(source);
	return NULL;
}

static void open_next(struct job *job);

static void on_reply(void *context, const Consumer__Reply *reply)
{
	struct open_job *open = context;
	struct registry *registry = &open->job.daemon->registry;
	struct source *source = registry_find_source(registry, open->source_id);

	if (!source)
		custody_release(open->job.daemon, open->source_id);
	else if (!reply)
		counter_of(source)->state = COUNTER_UNOPENED;
	else if (reply->error)
		counter_fail(counter_of(source), reply->message);
	else
		counter_of(source)->state = COUNTER_OPEN;
	open_next(&open->job);
}

static int request_open(struct open_job *open, struct counter *counter)
{
	Consumer__OpenCounter open_counter = CONSUMER__OPEN_COUNTER__INIT;
	Consumer__Request request = CONSUMER__REQUEST__INIT;

	open_counter.source = counter->source.id;
	open_counter.event = (char *)counter->identity.spelling;
	open_counter.scope_pid = counter->identity.scope_pid;
	open_counter.scope_cgroup = (char *)counter->identity.scope_cgroup;
	open_counter.from_exec = counter->from_exec;
	request.body_case = CONSUMER__REQUEST__BODY_OPEN_COUNTER;
	request.open_counter = &open_counter;
	open->source_id = counter->source.id;
	return consumer_link_call(&open->job.daemon->consumer, &request, on_reply, open);
}

static void open_next(struct job *job)
{
	struct session *session = session_find_id(&job->daemon->registry, job->session_id);
	struct counter *counter = session ? next_unopened(session) : NULL;

	if (counter && request_open((struct open_job *)job, counter) == 0) {
		counter->state = COUNTER_OPENING;
		return;
	}
	/* The next consumer's refill tries again. */
	if (counter)
		counter_note(counter, "events were missed while no consumer was running");
	job_done(job);
}

int open_job_submit(struct daemon *daemon, const struct session *session, struct client *client)
{
	struct open_job *open = malloc(sizeof(*open));

	if (!open)
		return -ENOMEM;
	*open = (struct open_job){
		.job = { .start = open_next,
			 .daemon = daemon,
			 .session_id = session->id,
			 .client = client },
	};
	return job_submit(&open->job);
}
