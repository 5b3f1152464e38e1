#include "sessiond/applications/reaper.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/scoped.h"
#include "sessiond/rules/firing.h"

/* Linux 6.5; the number is the same on all the architectures that libtally knows. */
#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

struct watch {
	uv_poll_t poll;
	int pidfd;
	struct daemon *daemon;
	struct process *process;
};

static void on_handle_closed(uv_handle_t *handle)
{
	free(handle->data);
}

static void cancel(struct process *process)
{
	struct watch *watch = TAKE(process->watch);

	if (!watch)
		return;
	consumer_link_withdraw(&watch->daemon->consumer, watch->pidfd);
	uv_close((uv_handle_t *)&watch->poll, on_handle_closed);
	close(watch->pidfd);
}

static void end(struct daemon *daemon, struct process *process, bool exited)
{
	cancel(process);
	sweep_note_death(daemon, process);
	if (exited)
		firing_fire_all(daemon, &(struct occurrence){ .type = CONDITION_PROCESS_EXITED,
							      .process = process });
	process_free(process);
	sweep_soon(daemon);
}

static void on_death(uv_poll_t *poll, int status, int events)
{
	struct watch *watch = poll->data;

	(void)status;
	(void)events;
	end(watch->daemon, watch->process, true);
}

static bool has_died(const struct process *process)
{
	struct pollfd pidfd = { .fd = ((struct watch *)process->watch)->pidfd, .events = POLLIN };

	return poll(&pidfd, 1, 0) > 0;
}

static int open_pidfd(const struct peer *peer)
{
	int pidfd;
	socklen_t size = sizeof(pidfd);

	if (getsockopt(peer->connection.fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) == 0)
		return pidfd;
	if (errno != ENOPROTOOPT)
		return -errno;

	/* The PID could be somebody else's by now, but not while the peer is still connected. */
	AUTO_CLOSE int by_pid = (int)syscall(SYS_pidfd_open, peer->pid, 0);

	if (by_pid < 0)
		return -errno;
	return connection_is_abandoned(&peer->connection) ? -ESRCH : take_fd(&by_pid);
}

/* Its socket can outlive it in other hands, and its PID go to somebody else's process. */
static bool peer_has_died(const struct peer *peer)
{
	AUTO_CLOSE int pidfd = open_pidfd(peer);

	return pidfd < 0 || poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, 0) > 0;
}

int watch_start(struct daemon *daemon, struct process *process, int pidfd)
{
	AUTO_CLOSE int fd = pidfd;
	AUTO_FREE struct watch *allocated = malloc(sizeof(*allocated));
	int err = allocated ? uv_poll_init(&daemon->loop, &allocated->poll, fd) : -ENOMEM;

	if (err)
		return err;

	struct watch *watch = TAKE(allocated);

	watch->poll.data = watch;
	watch->pidfd = take_fd(&fd);
	watch->daemon = daemon;
	watch->process = process;
	process->watch = watch;
	uv_poll_start(&watch->poll, UV_READABLE, on_death);
	return 0;
}

struct fd_bundle watch_bundle(const struct process *process)
{
	return (struct fd_bundle){ .id = process->id,
				   .kind = CONSUMER__KIND__KIND_PROCESS,
				   .fds = &((struct watch *)process->watch)->pidfd,
				   .fd_count = 1 };
}

/* With it, the next daemon learns of a death that this one never saw. */
static void offer_pidfd(struct daemon *daemon, const struct process *process)
{
	if (!process->watch || !daemon->journal.is_open)
		return;

	struct fd_bundle pidfd = watch_bundle(process);

	consumer_link_offer(&daemon->consumer, &pidfd);
}

void watch_refill(struct daemon *daemon)
{
	struct process *process;

	cds_list_for_each_entry (process, &daemon->registry.processes, link)
		offer_pidfd(daemon, process);
}

static int begin(struct daemon *daemon, const struct peer *peer, uint64_t token,
		 struct program *program, struct process **process)
{
	AUTO_CLOSE int pidfd = open_pidfd(peer);
	int err = pidfd < 0 ? pidfd : process_create(program, peer->pid, token, process);

	if (err)
		return err;
	err = watch_start(daemon, *process, take_fd(&pidfd));
	if (err)
		process_free(*process);
	else
		offer_pidfd(daemon, *process);
	return err;
}

int watch_process(struct daemon *daemon, const struct peer *peer, uint64_t token,
		  struct program *program, struct process **process)
{
	/*
	 * A request that waited in the backlog may be from a program that has since been replaced.
	 */
	if (connection_is_abandoned(&peer->connection))
		return -ESRCH;
	*process = process_find(&daemon->registry, peer->pid, token);
	if (*process && (*process)->token == token) {
		process_set_program(*process, program);
		return 0;
	}
	if (*process && peer_has_died(peer))
		return -ESRCH;
	if (*process)
		end(daemon, *process, has_died(*process));
	return begin(daemon, peer, token, program, process);
}

void watch_end_the_dead(struct daemon *daemon)
{
	struct process *process;
	struct process *next;

	cds_list_for_each_entry_safe (process, next, &daemon->registry.processes, link)
		if (has_died(process))
			end(daemon, process, true);
}

void watch_cancel_all(struct daemon *daemon)
{
	struct process *process;

	cds_list_for_each_entry (process, &daemon->registry.processes, link)
		cancel(process);
}
