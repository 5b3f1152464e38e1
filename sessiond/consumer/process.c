#include "sessiond/consumer/process.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/scoped.h"
#include "proto/rundir.h"

#define CONSUMER_PROGRAM "tally-consumerd"
#define CONNECT_TIMEOUT_MS 100

static void on_handle_closed(uv_handle_t *handle)
{
	free(handle->data);
}

static void on_exit_of_consumer(uv_process_t *handle, int64_t status, int signal_number)
{
	struct consumer_process *process = handle->data;

	if (signal_number)
		log_error("the consumer died: %s", strsignal(signal_number));
	else if (status)
		log_error("the consumer exited with status %d", (int)status);
	if (*process->owner == process)
		*process->owner = NULL;
	uv_close((uv_handle_t *)handle, on_handle_closed);
}

/* The one beside this program, so that any prefix works; failing that, the one on PATH. */
static const char *find_program(char path[PATH_MAX])
{
	size_t length = PATH_MAX - sizeof(CONSUMER_PROGRAM);
	char *slash = uv_exepath(path, &length) == 0 ? strrchr(path, '/') : NULL;

	if (!slash)
		return CONSUMER_PROGRAM;
	memcpy(slash + 1, CONSUMER_PROGRAM, sizeof(CONSUMER_PROGRAM));
	return access(path, X_OK) == 0 ? path : CONSUMER_PROGRAM;
}

static int spawn(uv_loop_t *loop, int listen_fd, bool ephemeral, struct consumer_process **owner)
{
	char path[PATH_MAX];
	char *arguments[] = { CONSUMER_PROGRAM, "--listen-fd=3", ephemeral ? "--ephemeral" : NULL,
			      NULL };
	uv_stdio_container_t files[] = {
		{ .flags = UV_IGNORE },
		{ .flags = UV_IGNORE },
		{ .flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO },
		{ .flags = UV_INHERIT_FD, .data.fd = listen_fd },
	};
	uv_process_options_t options = {
		.file = find_program(path),
		.args = arguments,
		.exit_cb = on_exit_of_consumer,
		.stdio = files,
		.stdio_count = ARRAY_LENGTH(files),
		/* A terminal's signals are for this daemon, which then stops its consumer. */
		.flags = UV_PROCESS_DETACHED,
	};
	struct consumer_process *process = malloc(sizeof(*process));

	if (!process)
		return -ENOMEM;
	int err = uv_spawn(loop, &process->handle, &options);

	process->handle.data = process;
	process->owner = owner;
	if (err)
		uv_close((uv_handle_t *)&process->handle, on_handle_closed);
	else
		*owner = process;
	return err;
}

/* It gets every segment, so it has to be somebody who could have them anyway. */
static bool is_trusted(int socket)
{
	struct ucred credentials;
	socklen_t size = sizeof(credentials);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0 &&
	       (credentials.uid == 0 || credentials.uid == geteuid());
}

int consumer_process_find(const char *rundir)
{
	AUTO_CLOSE int socket = rundir_connect(rundir, RUNDIR_CONSUMER_SOCKET, CONNECT_TIMEOUT_MS);

	return socket < 0 || is_trusted(socket) ? take_fd(&socket) : -EPERM;
}

int consumer_process_connect(uv_loop_t *loop, const char *rundir, bool ephemeral,
			     struct consumer_process **process)
{
	int running = consumer_process_find(rundir);

	if (running >= 0)
		return running;

	/* Listening on its behalf means that there is nothing to wait for. */
	AUTO_CLOSE int listening = rundir_listen(rundir, RUNDIR_CONSUMER_SOCKET, 0600);

	if (listening < 0)
		return listening;
	AUTO_CLOSE int socket = rundir_connect(rundir, RUNDIR_CONSUMER_SOCKET, CONNECT_TIMEOUT_MS);

	if (socket < 0)
		return socket;
	int err = spawn(loop, listening, ephemeral, process);

	return err ? err : take_fd(&socket);
}

void consumer_process_kill(struct consumer_process *process)
{
	uv_process_kill(&process->handle, SIGKILL);
}
