#include "consumerd/server/server.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/log.h"
#include "base/scoped.h"
#include "base/sibling.h"
#include "consumerd/server/peer.h"
#include "supervisor/supervisor.h"

/* Half of the kernel's default vm.max_map_count; malloc and threads need mappings too. */
#define KEPT_MAPPINGS 32768

#define ACCEPT_RETRY_MS 100

#define SESSIOND_PROGRAM "tally-sessiond"

struct server {
	struct peer_host host; /* first, so that peer_left() finds the rest */
	uv_loop_t loop;
	uv_poll_t listening;
	uv_timer_t accept_retry;
	uv_signal_t terminate;
	uv_signal_t interrupt;
	uv_work_t first_work;
	uv_process_t last_reading;
	struct supervisor supervisor;
	int listener;
	bool ephemeral;
	struct peer *peer;
	bool ends_after_peer;
};

static void mask_stop_signals(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	pthread_sigmask(how, &signals, NULL);
}

void server_hold_signals(void)
{
	mask_stop_signals(SIG_BLOCK);
}

static void close_handle(uv_handle_t *handle, void *unused)
{
	(void)unused;
	if (!uv_is_closing(handle))
		uv_close(handle, NULL);
}

#define FEW_LINKS 8

/* Ascending, as /proc lists them. */
struct descriptors {
	ARRAY(int);
};

static bool is_link(DIR *directory, const char *name)
{
	char target[32] = "";

	return readlinkat(dirfd(directory), name, target, sizeof(target) - 1) > 0 &&
	       fnmatch("anon_inode:bpf[-_]link", target, 0) == 0;
}

/* Asking the kernel also finds those that a worker is closing, or has yet to hand over. */
static void list_links(struct descriptors *links)
{
	DIR *directory = opendir("/proc/self/fd");

	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (is_link(directory, entry->d_name))
			(void)array_append(links, (int)strtol(entry->d_name, NULL, 10));
	closedir(directory);
}

/* Its stdin ends with its parent. Without stderr, it keeps no reader of a pipe waiting. */
static _Noreturn void hold(const struct descriptors *links, int lifeline)
{
	unsigned int next = STDIN_FILENO + 1;
	char byte;

	dup2(lifeline, STDIN_FILENO);
	for (size_t i = 0; i < links->count; i++) {
		unsigned int link = links->items[i];

		if (link > next)
			close_range(next, link - 1, 0);
		next = link + 1;
	}
	close_range(next, ~0U, 0);
	while (read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR)
		continue;
	_exit(EXIT_SUCCESS);
}

/*
 * The kernel takes tens of milliseconds to detach a tracepoint or a probe, one at a time on the
 * whole machine, and a process cannot finish exiting before that. Only the last close detaches. So
 * a process with many links forks one that holds them and nothing else, and exits when it does.
 */
static void leave_links_to_child(void)
{
	struct descriptors links = { 0 };
	int ends[2];

	list_links(&links);
	if (links.count > FEW_LINKS && pipe2(ends, O_CLOEXEC) == 0) {
		if (fork() == 0)
			hold(&links, ends[0]);
		/* The other end stays open until this process exits. */
		close(ends[0]);
	}
	free(links.items);
}

/* The loop then ends as soon as the workers have finished. */
static void stop(struct server *server)
{
	supervisor_report_stopping(&server->supervisor);
	if (server->peer)
		peer_close(TAKE(server->peer));
	/* Closing their handles makes them fatal again, and another may be on its way. */
	server_hold_signals();
	leave_links_to_child();
	registry_clear(server->host.registry);
	uv_walk(&server->loop, close_handle, NULL);
}

static void on_last_reading_over(uv_process_t *process, int64_t status, int signal_number)
{
	if (status || signal_number)
		log_warning("the counters were not read a last time");
	stop(process->loop->data);
}

static int has_counts(void *unused, const struct source *source)
{
	(void)unused;
	return source_may_have_counts(source);
}

/* The first of two variables with one name holds. NULL if memory runs out. */
static char **environment_with(char *first, char *second)
{
	size_t count = 0;

	while (environ[count])
		count++;

	char **environment = calloc(count + 3, sizeof(*environment));

	if (!environment)
		return NULL;
	environment[0] = first;
	environment[1] = second;
	memcpy(environment + 2, environ, count * sizeof(*environment));
	return environment;
}

/* Once the session daemon has gone, the counts would go with this process. */
static bool begin_last_reading(struct server *server)
{
	char *const *variables = server->host.sessiond_variables;

	if (!variables[0] || server->last_reading.loop ||
	    (server->peer && !connection_is_abandoned(&server->peer->connection)) ||
	    !registry_for_each(server->host.registry, has_counts, NULL))
		return false;

	AUTO_FREE char **environment = environment_with(variables[0], variables[1]);
	char path[PATH_MAX];
	uv_stdio_container_t files[] = {
		[STDERR_FILENO] = { .flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO },
	};
	uv_process_options_t options = {
		.file = sibling_program(SESSIOND_PROGRAM, path),
		.args = (char *[]){ SESSIOND_PROGRAM, "--last-reading", NULL },
		.env = environment,
		.exit_cb = on_last_reading_over,
		.stdio = files,
		.stdio_count = ARRAY_LENGTH(files),
		.flags = UV_PROCESS_DETACHED,
	};
	int err = environment ? uv_spawn(&server->loop, &server->last_reading, &options) : -ENOMEM;

	if (err)
		log_warning("cannot run %s for a last reading: %s", options.file, strerror(-err));
	return !err;
}

static void end(struct server *server)
{
	server->ends_after_peer = false;
	if (!begin_last_reading(server))
		stop(server);
}

/* Whoever gets in can read every counter, and count with this process's privileges. */
static bool is_trusted(int socket)
{
	if (socket_peer_is_trusted(socket))
		return true;
	log_warning("refused process %d of user %u", socket_peer(socket).pid,
		    socket_peer(socket).uid);
	return false;
}

static void start_accepting(struct server *server);

static void on_accept_retry(uv_timer_t *timer)
{
	start_accepting(timer->loop->data);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
	struct server *server = poll->loop->data;
	AUTO_CLOSE int socket = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
	int err = socket < 0 ? -errno : 0;

	(void)events;
	if (err == -EAGAIN || err == -ECONNABORTED)
		err = status;
	else if (!err && is_trusted(socket))
		err = peer_new(&server->host, take_fd(&socket), &server->peer);
	if (err || server->peer)
		uv_poll_stop(poll);
	if (err) {
		log_warning("cannot accept a connection: %s", uv_strerror(err));
		uv_timer_start(&server->accept_retry, on_accept_retry, ACCEPT_RETRY_MS, 0);
	}
}

static void start_accepting(struct server *server)
{
	uv_poll_start(&server->listening, UV_READABLE, on_connection);
}

/* The next may be that of a last reading. */
static void await_peer(struct server *server)
{
	start_accepting(server);
	if (server->ends_after_peer)
		end(server);
}

static void on_peer_left(struct peer_host *host, bool shut_down)
{
	struct server *server = (struct server *)host;

	server->peer = NULL;
	if (shut_down || server->ephemeral)
		stop(server);
	else
		await_peer(server);
}

/* A session daemon that has gone may have left segments in its socket, so that is read first. */
static void on_signal(uv_signal_t *handle, int number)
{
	struct server *server = handle->loop->data;

	(void)number;
	if (!server->peer)
		on_connection(&server->listening, 0, UV_READABLE);
	if (server->peer && !server->ends_after_peer &&
	    connection_is_abandoned(&server->peer->connection))
		server->ends_after_peer = true;
	else
		end(server);
}

static int stop_on_signal(struct server *server, uv_signal_t *handle, int number)
{
	int err = uv_signal_init(&server->loop, handle);

	return err ? err : uv_signal_start(handle, on_signal, number);
}

static void do_nothing(uv_work_t *work)
{
	(void)work;
}

static int start(struct server *server)
{
	int err = uv_poll_init(&server->loop, &server->listening, server->listener);

	uv_timer_init(&server->loop, &server->accept_retry);
	uv_timer_init(&server->loop, &server->host.batching);
	server->host.watcher = watcher_new();
	if (!err)
		err = server->host.watcher ? uv_poll_init(&server->loop, &server->host.watching,
							  watcher_descriptor(server->host.watcher))
					   : -errno;
	if (!err)
		err = stop_on_signal(server, &server->terminate, SIGTERM);
	if (!err && !server->ephemeral)
		err = stop_on_signal(server, &server->interrupt, SIGINT);
	if (err)
		return err;
	/* Threads inherit the mask, so workers that start now never take those signals. */
	uv_queue_work(&server->loop, &server->first_work, do_nothing, NULL);
	mask_stop_signals(SIG_UNBLOCK);
	start_accepting(server);
	supervisor_report_ready(&server->supervisor, &server->loop);
	return 0;
}

int server_run(int listener, bool ephemeral)
{
	struct server server = {
		.host = { .loop = &server.loop,
			  .mappings.left = KEPT_MAPPINGS,
			  .peer_left = on_peer_left },
		.listener = listener,
		.ephemeral = ephemeral,
	};
	int err = uv_loop_init(&server.loop);

	if (err)
		return err;
	server.loop.data = &server;
	server.host.registry = registry_new(&server.loop);
	if (!server.host.registry) {
		uv_loop_close(&server.loop);
		return -ENOMEM;
	}
	err = start(&server);
	if (err)
		stop(&server);
	uv_run(&server.loop, UV_RUN_DEFAULT);
	registry_free(server.host.registry);
	watcher_free(server.host.watcher);
	catalogue_free(server.host.cache.spare_catalogue);
	free(server.host.sessiond_variables[0]);
	free(server.host.sessiond_variables[1]);
	uv_loop_close(&server.loop);
	return err;
}
