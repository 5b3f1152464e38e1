#include "sessiond/applications/reaper.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/scoped.h"
#include "sessiond/model/frozen.h"
#include "sessiond/model/gauge.h"
#include "sessiond/model/placement.h"
#include "sessiond/model/tree.h"

/* Linux 6.5; the number is the same on all the architectures that libtally knows. */
#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

#define PAUSE_MS 5
#define LOOK_INTERVAL_MS 1000

/* The groups of the dead still count against quotas. */
#define MOST_WAITING 64

struct watch {
	uv_poll_t poll;
	struct reaper *reaper;
	struct process *process;
};

void reaper_init(struct reaper *reaper, uv_loop_t *loop, struct rules *rules)
{
	*reaper = (struct reaper){ .registry = rules->registry,
				   .journal = rules->reader->journal,
				   .rules = rules };
	uv_timer_init(loop, &reaper->pause);
	uv_unref((uv_handle_t *)&reaper->pause);
	reaper->pause.data = reaper;
	uv_timer_init(loop, &reaper->next_look);
	uv_unref((uv_handle_t *)&reaper->next_look);
	reaper->next_look.data = reaper;
}

void reaper_destroy(struct reaper *reaper)
{
	free(reaper->processes.items);
	free(reaper->sessions.items);
}

static void release_pidfd(struct reaper *reaper, uint64_t process_id)
{
	reaper->journal->saved.deferred_removals = 0;
	if (reaper->journal->is_open)
		held_fds_release_later(reaper->journal->held, process_id, false);
}

static void look_at_trees(uv_timer_t *next_look)
{
	struct reaper *reaper = next_look->data;
	struct session *session;
	bool must_look_again = false;

	if (reaper->registry->stopping)
		return;
	cds_list_for_each_entry (session, &reaper->registry->sessions, link)
		if (trees_end_gone(session, &must_look_again))
			(void)reader_retire(reaper->rules->reader, session, NULL);
	if (must_look_again)
		uv_timer_start(next_look, look_at_trees, LOOK_INTERVAL_MS, 0);
}

/* Reaps the dead that wait, unless the last batch was too recent. */
static void reap(uv_timer_t *pause)
{
	struct reaper *reaper = pause->data;

	/* A daemon that stops takes a last reading, or leaves all this to the next. */
	if (reaper->registry->stopping || (!reaper->processes.count && !reaper->sessions.count) ||
	    (uv_is_active((uv_handle_t *)pause) && reaper->processes.count < MOST_WAITING))
		return;
	array_for_each (id, &reaper->processes)
		release_pidfd(reaper, *id);
	if (reaper->has_tree_member)
		look_at_trees(&reaper->next_look);
	reaper->has_tree_member = false;
	array_for_each (id, &reaper->sessions) {
		const struct session *session = session_find_id(reaper->registry, *id);

		if (session)
			(void)reader_retire(reaper->rules->reader, session, NULL);
	}
	reaper->processes.count = 0;
	reaper->sessions.count = 0;
	uv_timer_start(pause, reap, PAUSE_MS, 0);
}

static void note_death(struct reaper *reaper, const struct process *process)
{
	const struct group *group;

	journal_note_removal(reaper->journal, process->id);
	reaper->journal->saved.deferred_removals++;
	reaper->has_tree_member |= process_has_tree(process);
	if (!array_append(&reaper->processes, process->id))
		release_pidfd(reaper, process->id);
	cds_list_for_each_entry (group, &process->groups, process_link) {
		uint64_t id = group->source.channel->session->id;
		size_t count = reaper->sessions.count;

		if (!count || reaper->sessions.items[count - 1] != id)
			(void)array_append(&reaper->sessions, id);
	}
}

static void on_handle_closed(uv_handle_t *handle)
{
	free(handle->data);
}

static void unwatch(struct reaper *reaper, struct process *process)
{
	struct watch *watch = TAKE(process->watch);

	if (!watch)
		return;
	consumer_link_withdraw(reaper->journal->held->consumer, process->pidfd);
	uv_close((uv_handle_t *)&watch->poll, on_handle_closed);
	close(take_fd(&process->pidfd));
}

static void end(struct reaper *reaper, struct process *process, bool exited)
{
	if (exited)
		scopes_note_death(process);
	gauges_note_death(process);
	frozen_note_misses(process);
	unwatch(reaper, process);
	note_death(reaper, process);
	if (exited) {
		rules_note_exit(reaper->rules, process);
		trees_note_exit(process);
	}
	process_free(process);
	reap(&reaper->pause);
}

static void on_death(uv_poll_t *poll, int status, int events)
{
	struct watch *watch = poll->data;

	(void)status;
	(void)events;
	end(watch->reaper, watch->process, true);
}

static bool has_died(int pidfd)
{
	return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) > 0;
}

static int start_watch(struct reaper *reaper, struct process *process)
{
	AUTO_FREE struct watch *watch = malloc(sizeof(*watch));
	int err = watch ? uv_poll_init(reaper->pause.loop, &watch->poll, process->pidfd) : -ENOMEM;

	if (err)
		return err;
	watch->poll.data = watch;
	watch->reaper = reaper;
	watch->process = process;
	uv_poll_start(&watch->poll, UV_READABLE, on_death);
	process->watch = TAKE(watch);
	return 0;
}

int peer_open_pidfd(const struct peer *peer, bool must_be_sure)
{
	int pidfd;
	socklen_t size = sizeof(pidfd);

	if (!peer->is_parent) {
		if (getsockopt(peer->connection.fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) == 0)
			return pidfd;
		if (errno != ENOPROTOOPT)
			return -errno;
	}

	/* The PID could be somebody else's by now, but not while the peer is still connected. */
	AUTO_CLOSE int by_pid = (int)syscall(SYS_pidfd_open, peer->pid, 0);

	if (by_pid < 0)
		return -errno;
	return must_be_sure && connection_is_abandoned(&peer->connection) ? -ESRCH
									  : take_fd(&by_pid);
}

int reaper_watch_peer(struct reaper *reaper, const struct peer *peer, uint64_t token,
		      struct program *program, struct process **process)
{
	/* A request that waited in the backlog may be from a program that has been replaced. */
	if (connection_is_abandoned(&peer->connection))
		return -ESRCH;
	*process = process_find(reaper->registry, peer->pid, token);
	if (*process && (*process)->token == token) {
		process_set_program(*process, program);
		return 0;
	}

	AUTO_CLOSE int pidfd = peer_open_pidfd(peer, true);

	/* A peer's socket can outlive it in other hands, and its PID go to somebody else. */
	if (*process && (pidfd < 0 || has_died(pidfd)))
		return -ESRCH;
	if (*process)
		end(reaper, *process, has_died((*process)->pidfd));

	int err = pidfd < 0 ? pidfd : process_create(program, peer->pid, token, process);

	if (err)
		return err;
	(*process)->pidfd = take_fd(&pidfd);
	err = start_watch(reaper, *process);
	if (err)
		process_free(*process);
	else
		held_fds_offer_pidfd(reaper->journal->held, *process);
	return err;
}

int reaper_watch_all(struct reaper *reaper)
{
	struct process *process;
	int err = 0;

	cds_list_for_each_entry (process, &reaper->registry->processes, link)
		if (!err)
			err = start_watch(reaper, process);
	uv_timer_start(&reaper->next_look, look_at_trees, LOOK_INTERVAL_MS, 0);
	return err;
}

void reaper_poll(struct reaper *reaper)
{
	struct process *process;
	struct process *next;

	cds_list_for_each_entry_safe (process, next, &reaper->registry->processes, link)
		if (has_died(process->pidfd))
			end(reaper, process, true);
}

void reaper_stop(struct reaper *reaper)
{
	struct process *process;

	cds_list_for_each_entry (process, &reaper->registry->processes, link)
		unwatch(reaper, process);
}
