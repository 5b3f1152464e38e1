/* The vectors whose connection is a socket: to a daemon, or to a command's input and output. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tally/handle.h>
#include <tally/vector.h>

#include "libctl/control/handle.h"
#include "libctl/control/wire/link.h"
#include "proto/rundir.h"

#define COMMAND_GRACE_MS 2000

/* How often a kernel without pidfds is asked whether a command has ended. */
#define COMMAND_CHECK_MS 20

struct stream {
	int socket;
	ino_t inode;
	pid_t command; /* or 0 */
	bool timed_out;
};

static ino_t socket_inode(int fd)
{
	struct stat state;

	return fstat(fd, &state) == 0 && S_ISSOCK(state.st_mode) ? state.st_ino : 0;
}

/* After a closefrom(), its number may be that of one of the application's files. */
static bool has_socket(const struct stream *stream)
{
	return socket_inode(stream->socket) == stream->inode;
}

/* Receives into @bytes for POLLIN, and sends them for POLLOUT. */
static ssize_t transfer(struct stream *stream, short direction, void *bytes, size_t size,
			int timeout_ms)
{
	int64_t deadline = deadline_from_timeout(timeout_ms);
	ssize_t result;

	if (!has_socket(stream))
		return -EBADF;
	do {
		result = direction == POLLIN ? frame_try_receive(stream->socket, bytes, size, NULL)
					     : frame_try_send(stream->socket, bytes, size, NULL);
		if (result == -EAGAIN)
			result = frame_wait(stream->socket, direction, deadline) ?: -EAGAIN;
	} while (result == -EAGAIN);
	stream->timed_out = result == -ETIMEDOUT;
	return result;
}

static ssize_t stream_read(void *arg, void *connection, void *buffer, size_t size, int timeout_ms)
{
	(void)arg;
	return transfer(connection, POLLIN, buffer, size, timeout_ms);
}

static ssize_t stream_write(void *arg, void *connection, const void *data, size_t size,
			    int timeout_ms)
{
	(void)arg;
	return transfer(connection, POLLOUT, (void *)data, size, timeout_ms);
}

static int stream_get_fd(void *arg, void *connection)
{
	const struct stream *stream = connection;

	(void)arg;
	return has_socket(stream) ? stream->socket : -1;
}

/* Signals only what waitpid() has just shown to be this process's own living child. */
static void reap(pid_t command, int grace_ms)
{
	AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, command, 0);
	struct pollfd watch = { .fd = pidfd, .events = POLLIN };
	int64_t deadline = frame_deadline_in(grace_ms);

	while (waitpid(command, NULL, WNOHANG) == 0) {
		if (!deadline_to_timeout(deadline))
			kill(command, SIGKILL);
		poll(&watch, 1, COMMAND_CHECK_MS);
	}
}

static void stream_close(void *arg, void *connection)
{
	AUTO_FREE struct stream *stream = connection;

	(void)arg;
	if (has_socket(stream))
		close(stream->socket);
	if (stream->command)
		reap(stream->command, stream->timed_out ? 0 : COMMAND_GRACE_MS);
}

static enum tally_error connect_to_daemon(const char *rundir, int timeout_ms, int *fd, char *reason,
					  size_t reason_size)
{
	if (timeout_ms <= 0)
		timeout_ms = timeout_ms ? INT_MAX : 1;
	int result = rundir_connect(rundir, RUNDIR_CONTROL_SOCKET, timeout_ms);

	if (result >= 0) {
		*fd = result;
		return TALLY_OK;
	}
	if (result == -ENOENT || result == -ENOTDIR || result == -ECONNREFUSED) {
		snprintf(reason, reason_size, "no daemon is running in %s: %s", rundir,
			 result == -ECONNREFUSED ? "its socket is stale" : strerror(-result));
		return TALLY_ERR_NO_DAEMON;
	}
	snprintf(reason, reason_size, "cannot connect to the daemon in %s: %s", rundir,
		 strerror(-result));
	return error_from_errno(-result);
}

static enum tally_error rundir_open(void *arg, void **connection, int timeout_ms, char *reason,
				    size_t reason_size)
{
	if (!arg || !*(const char *)arg) {
		snprintf(reason, reason_size, "no run directory is named");
		return TALLY_ERR_INVALID;
	}
	AUTO_FREE struct stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return TALLY_ERR_NO_MEMORY;
	enum tally_error err =
		connect_to_daemon(arg, timeout_ms, &stream->socket, reason, reason_size);

	if (err)
		return err;
	stream->inode = socket_inode(stream->socket);
	*connection = TAKE(stream);
	return TALLY_OK;
}

/* The command gets no signal blocked, and dies of a broken pipe whatever its caller would. */
static int spawn_with(const char *command, const posix_spawn_file_actions_t *actions, pid_t *pid)
{
	char *argv[] = { "sh", "-c", (char *)command, NULL };
	posix_spawnattr_t attributes;
	sigset_t signals;
	int err = posix_spawnattr_init(&attributes);

	if (err)
		return err;
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigaddset(&signals, SIGPIPE);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	err = posix_spawn(pid, "/bin/sh", actions, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	return err;
}

/* A socket in place of two pipes, because only a socket can be written without risk of SIGPIPE. */
static int spawn(const char *command, struct stream *stream)
{
	posix_spawn_file_actions_t actions;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return errno;
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	int err = posix_spawn_file_actions_init(&actions);

	if (err)
		return err;
	err = posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO);
	if (!err)
		err = posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO);
	if (!err)
		err = spawn_with(command, &actions, &stream->command);
	posix_spawn_file_actions_destroy(&actions);
	if (!err)
		stream->socket = take_fd(&ours);
	return err;
}

static enum tally_error command_open(void *arg, void **connection, int timeout_ms, char *reason,
				     size_t reason_size)
{
	(void)timeout_ms;
	if (!arg || !*(const char *)arg) {
		snprintf(reason, reason_size, "no command is given");
		return TALLY_ERR_INVALID;
	}
	AUTO_FREE struct stream *stream = calloc(1, sizeof(*stream));
	int err = stream ? spawn(arg, stream) : ENOMEM;

	if (err) {
		snprintf(reason, reason_size, "cannot run the command: %s", strerror(err));
		return error_from_errno(err);
	}
	stream->inode = socket_inode(stream->socket);
	*connection = TAKE(stream);
	return TALLY_OK;
}

#define STREAM_VECTOR(opener)                                                                  \
	{                                                                                      \
		.size = sizeof(struct tally_vector), .connect = (opener), .read = stream_read, \
		.write = stream_write, .close = stream_close, .get_fd = stream_get_fd,         \
	}

const struct tally_vector *tally_rundir_vector(void)
{
	static const struct tally_vector vector = STREAM_VECTOR(rundir_open);

	return &vector;
}

const struct tally_vector *tally_command_vector(void)
{
	static const struct tally_vector vector = STREAM_VECTOR(command_open);

	return &vector;
}

enum tally_error tally_open_socket(const char *rundir, int *fd)
{
	char reason[PATH_MAX];

	if (!fd || (rundir && !*rundir))
		return fail_argument(NULL);
	enum tally_error err =
		connect_to_daemon(rundir ? rundir : rundir_path(), TALLY_DEFAULT_TIMEOUT_MS, fd,
				  reason, sizeof(reason));

	if (err)
		return fail(NULL, err, "%s", reason);
	/* The time-out was for connecting; a relay's writes wait as long as it takes. */
	setsockopt(*fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){ 0 }, sizeof(struct timeval));
	return TALLY_OK;
}
