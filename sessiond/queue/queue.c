#include "sessiond/queue/queue.h"

#include <errno.h>
#include <stdlib.h>

/* Whose jobs a queue has: one ordinary user's, or one session's of the administrators. */
struct line {
	const struct account *account;
	uint64_t session_id;
};

/* It exists only while it has jobs. */
struct queue {
	struct cds_list_head link;
	struct line line;
	struct cds_list_head waiting;
	bool busy;
	bool starting;
};

static struct line line_of(const struct job *job)
{
	const struct session *session = session_find_id(&job->daemon->registry, job->session_id);

	if (session && session->owner.realm != REALM_ADMINISTRATORS)
		return (struct line){ .account = session->receipt.account };
	return (struct line){ .session_id = job->session_id };
}

static struct queue *find(const struct job *job)
{
	struct line line = line_of(job);
	struct queue *queue;

	cds_list_for_each_entry (queue, &job->daemon->queues, link)
		if (queue->line.account == line.account &&
		    queue->line.session_id == line.session_id)
			return queue;
	return NULL;
}

/* A loop, because any number of jobs in a row may be done as soon as they start. */
static void advance(struct queue *queue)
{
	if (queue->starting)
		return;
	queue->starting = true;
	while (!queue->busy && !cds_list_empty(&queue->waiting)) {
		struct job *job = cds_list_first_entry(&queue->waiting, struct job, link);

		cds_list_del(&job->link);
		queue->busy = true;
		job->start(job);
	}
	queue->starting = false;
	if (!queue->busy) {
		cds_list_del(&queue->link);
		free(queue);
	}
}

int job_submit(struct job *job)
{
	struct queue *queue = find(job);

	if (!queue) {
		queue = calloc(1, sizeof(*queue));
		if (!queue) {
			free(job);
			return -ENOMEM;
		}
		queue->line = line_of(job);
		CDS_INIT_LIST_HEAD(&queue->waiting);
		cds_list_add(&queue->link, &job->daemon->queues);
	}
	job->queue = queue;
	cds_list_add_tail(&job->link, &queue->waiting);
	if (job->client)
		client_hold(job->client);
	advance(queue);
	return 0;
}

static void touch_session(const struct job *job)
{
	struct registry *registry = &job->daemon->registry;
	struct session *session = session_find_id(registry, job->session_id);
	struct channel *channel;

	registry->triggers_changed = true;
	if (session)
		cds_list_for_each_entry (channel, &session->channels, link)
			channel_touch(channel);
}

void job_done(struct job *job)
{
	struct queue *queue = job->queue;

	if (!job->only_retires)
		touch_session(job);
	if (job->client)
		client_release(job->client);
	free(job);
	queue->busy = false;
	advance(queue);
}

bool job_is_waiting(const struct job *job, bool (*is_same)(const struct job *, const struct job *))
{
	const struct queue *queue = find(job);
	const struct job *other;

	if (queue)
		cds_list_for_each_entry (other, &queue->waiting, link)
			if (other->start == job->start && other->session_id == job->session_id &&
			    is_same(job, other))
				return true;
	return false;
}
