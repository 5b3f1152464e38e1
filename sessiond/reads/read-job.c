#include "sessiond/reads/read-job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "sessiond/reads/read.h"

/* A daemon that stops leaves its reads to the next one, which reports what it does not find. */
static bool is_worth_logging(const struct read_job *read, int err)
{
	if (read->job.daemon->consumer.stopping)
		return false;
	return err < 0 ? err != -EDQUOT : err && read->refusal.reason == REFUSAL_SYSTEM;
}

static void finish(struct read_job *read, int err)
{
	if (err && read->order.purpose >= READ_TO_CLEAR)
		client_refuse(read->job.client, err, &read->refusal);
	else if (is_worth_logging(read, err))
		log_warning("a read failed: %s", err < 0 ? strerror(-err) : read->refusal.message);
	read_release(read);
	job_done(&read->job);
}

static void on_reply(void *context, const Consumer__Reply *reply);

static void send_request(struct read_job *read)
{
	Consumer__Request request = CONSUMER__REQUEST__INIT;

	request.body_case = CONSUMER__REQUEST__BODY_READ;
	request.read = read_request_wire(&read->request);
	if (!request.read)
		finish(read, -ENOMEM);
	else if (!request.read->n_sources && !request.read->n_sums)
		finish(read, read_conclude(read, &(Consumer__Reply)CONSUMER__REPLY__INIT));
	else if (consumer_link_call(&read->job.daemon->consumer, &request, on_reply, read))
		finish(read, read_conclude(read, NULL));
}

static void on_reply(void *context, const Consumer__Reply *reply)
{
	struct read_job *read = context;
	struct session *session =
		session_find_id(&read->job.daemon->registry, read->job.session_id);

	if (!reply || !reply->only_keys || !session || read->job.daemon->stopping) {
		finish(read, read_conclude(read, reply));
		return;
	}

	int err = read_prepare_next_round(read, session, reply);

	if (err)
		finish(read, err);
	else
		send_request(read);
}

static void start(struct job *job)
{
	struct read_job *read = (struct read_job *)job;
	struct session *session = session_find_id(&job->daemon->registry, job->session_id);
	int err = session ? read_prepare(read, session) : 0;

	if (err)
		finish(read, err);
	else
		send_request(read);
}

static bool is_same(const struct job *a, const struct job *b)
{
	const struct read_order *first = &((const struct read_job *)a)->order;
	const struct read_order *second = &((const struct read_job *)b)->order;

	return first->purpose == second->purpose && first->channel_id == second->channel_id;
}

int read_job_submit(struct daemon *daemon, const struct session *session,
		    const struct read_order *order, struct client *client)
{
	struct read_job *read = malloc(sizeof(*read));

	if (!read)
		return -ENOMEM;
	*read = (struct read_job){
		.job = { .start = start,
			 .daemon = daemon,
			 .session_id = session->id,
			 .client = client,
			 .only_retires = order->purpose == READ_TO_RETIRE },
		.order = *order,
	};
	/* So a thousand deaths make a few reads, and a slow consumer no pile of checks. */
	if (!client && job_is_waiting(&read->job, is_same)) {
		free(read);
		return 0;
	}
	return job_submit(&read->job);
}
