#include "sessiond/applications/sweep.h"

#include "sessiond/model/channel.h"
#include "sessiond/model/group.h"
#include "sessiond/reads/read-job.h"

#define PAUSE_MS 5

/* The groups of the dead still count against quotas. */
#define MOST_WAITING 64

/* A group that cannot be queued for now is retired by its session's next read. */
static void retire(struct daemon *daemon, uint64_t session_id)
{
	const struct session *session = session_find_id(&daemon->registry, session_id);

	if (session)
		(void)read_job_submit(daemon, session,
				      &(struct read_order){ .purpose = READ_TO_RETIRE }, NULL);
}

static void on_pause_over(uv_timer_t *timer)
{
	struct daemon *daemon = timer->data;

	if (daemon->sweep.processes.count)
		sweep_soon(daemon);
}

static void release_pidfd(struct daemon *daemon, uint64_t process_id)
{
	daemon->journal.saved.patient_removals = 0;
	if (daemon->journal.is_open)
		custody_release_later(daemon, process_id, false);
}

void sweep_soon(struct daemon *daemon)
{
	struct sweep *sweep = &daemon->sweep;

	/* A daemon that stops takes a last reading, or leaves all this to the next. */
	if (daemon->stopping ||
	    (uv_is_active((uv_handle_t *)&sweep->pause) && sweep->processes.count < MOST_WAITING))
		return;
	array_for_each (id, &sweep->processes)
		release_pidfd(daemon, *id);
	array_for_each (id, &sweep->sessions)
		retire(daemon, *id);
	sweep->processes.count = 0;
	sweep->sessions.count = 0;
	uv_timer_start(&sweep->pause, on_pause_over, PAUSE_MS, 0);
}

void sweep_note_death(struct daemon *daemon, const struct process *process)
{
	struct sweep *sweep = &daemon->sweep;
	const struct group *group;

	journal_note_removal(daemon, process->id);
	daemon->journal.saved.patient_removals++;
	if (!array_append(&sweep->processes, process->id))
		release_pidfd(daemon, process->id);
	cds_list_for_each_entry (group, &process->groups, process_link) {
		uint64_t id = group->source.channel->session->id;
		size_t count = sweep->sessions.count;

		if (!count || sweep->sessions.items[count - 1] != id)
			(void)array_append(&sweep->sessions, id);
	}
}

void sweep_init(struct daemon *daemon)
{
	uv_timer_init(&daemon->loop, &daemon->sweep.pause);
	uv_unref((uv_handle_t *)&daemon->sweep.pause);
	daemon->sweep.pause.data = daemon;
}

void sweep_destroy(struct daemon *daemon)
{
	free(daemon->sweep.processes.items);
	free(daemon->sweep.sessions.items);
}
