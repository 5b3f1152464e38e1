#include "sessiond/queue/queue.h"

#include <errno.h>
#include <string.h>

#include "base/scoped.h"

/* It exists only while it has jobs. */
struct queue {
	struct cds_list_head link;

	/* Whose jobs it has: one ordinary user's, or one session's of the administrators. */
	const struct account *account;
	uint64_t session_id;

	struct cds_list_head waiting;
	bool busy;
	bool starting;
};

struct session *job_session(const struct job *job)
{
	return session_find_id(job->queues->registry, job->session_id);
}

static struct queue *get_queue(struct job_queues *queues, const struct session *session)
{
	bool is_shared = session->owner.realm != REALM_ADMINISTRATORS;
	const struct account *account = session->receipt.account;
	struct queue *queue;

	cds_list_for_each_entry (queue, &queues->all, link)
		if (is_shared ? queue->account == account : queue->session_id == session->id)
			return queue;
	queue = malloc(sizeof(*queue));
	if (!queue)
		return NULL;
	*queue = (struct queue){ .account = account, .session_id = session->id };
	CDS_INIT_LIST_HEAD(&queue->waiting);
	cds_list_add(&queue->link, &queues->all);
	return queue;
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

static bool has_duplicate(const struct queue *queue, const struct job *job)
{
	const struct job *other;

	cds_list_for_each_entry (other, &queue->waiting, link)
		if (other->start == job->start && other->session_id == job->session_id &&
		    job->is_covered_by(job, other))
			return true;
	return false;
}

int job_submit(struct job_queues *queues, const struct session *session, const struct job *draft,
	       size_t size)
{
	AUTO_FREE struct job *job = malloc(size);
	struct queue *queue = job ? get_queue(queues, session) : NULL;

	if (!queue)
		return -ENOMEM;
	memcpy(job, draft, size);
	job->queues = queues;
	job->queue = queue;
	job->session_id = session->id;
	if (job->reply)
		reply_hold(job->reply);
	else if (job->is_covered_by && has_duplicate(queue, job))
		return 0;
	cds_list_add_tail(&TAKE(job)->link, &queue->waiting);
	advance(queue);
	return 0;
}

static void touch_session(const struct job *job)
{
	struct session *session = job_session(job);
	struct channel *channel;

	job->queues->registry->triggers_changed = true;
	if (session)
		cds_list_for_each_entry (channel, &session->channels, link)
			channel_touch(channel);
}

void job_done(struct job *job)
{
	struct queue *queue = job->queue;

	if (job->holds) {
		job->holds--;
		return;
	}
	if (!job->only_retires)
		touch_session(job);
	if (job->reply)
		reply_release(job->reply);
	free(job);
	queue->busy = false;
	advance(queue);
}
