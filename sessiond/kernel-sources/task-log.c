#include "sessiond/kernel-sources/task-log.h"

#include <sys/mman.h>

#include "base/log.h"
#include "base/scoped.h"
#include "proto/task-log.h"

static void map_log(struct registry *registry, const struct fd_bundle *bundle)
{
	void *log = mmap(NULL, sizeof(struct task_log), PROT_READ | PROT_WRITE, MAP_SHARED,
			 bundle->fd_count ? bundle->fds[0] : -1, 0);

	registry->task_log = log == MAP_FAILED ? NULL : log;
}

/* The rules so far may have gone without a log. The next update asks again. */
static void note_gap(struct task_log_keeper *keeper)
{
	keeper->queues->registry->unlogged_until = keeper->queues->registry->last_id;
	keeper->was_asked = false;
}

void task_log_resume(struct task_log_keeper *keeper)
{
	const struct fd_bundle *bundle = held_fds_find(keeper->queues->held, HELD_TASK_LOG);

	note_gap(keeper);
	if (bundle)
		map_log(keeper->queues->registry, bundle);
}

static void on_opened(void *context, const Consumer__Reply *reply)
{
	struct task_log_keeper *keeper = context;
	struct held_replies replies = keeper->replies;

	if (reply && reply->error)
		log_info("user rules find their scopes by /proc alone: %s", reply->message);
	keeper->replies = (struct held_replies){ 0 };
	keeper->is_waiting = false;
	if (!keeper->queues->registry->stopping)
		task_log_update(keeper, NULL);
	if (!reply)
		note_gap(keeper);
	array_for_each (held, &replies)
		reply_release(*held);
	free(replies.items);
}

void task_log_update(struct task_log_keeper *keeper, struct pending_reply *reply)
{
	struct job_queues *queues = keeper->queues;
	struct registry *registry = queues->registry;
	const struct fd_bundle *bundle = held_fds_find(queues->held, HELD_TASK_LOG);
	Consumer__OpenTaskLog request = CONSUMER__OPEN_TASK_LOG__INIT;

	if (!registry->user_scopes) {
		if (registry->task_log)
			munmap(TAKE(registry->task_log), sizeof(struct task_log));
		if (bundle)
			held_fds_release(queues->held, HELD_TASK_LOG);
		keeper->was_asked = false;
		return;
	}
	if (bundle && !registry->task_log)
		map_log(registry, bundle);
	if (!bundle && !keeper->was_asked && !keeper->is_waiting) {
		keeper->was_asked = keeper->is_waiting =
			!consumer_link_call(queues->consumer, &request.base, on_opened, keeper);
		if (!keeper->is_waiting)
			note_gap(keeper);
	}
	if (keeper->is_waiting && reply && array_append(&keeper->replies, reply))
		reply_hold(reply);
}
