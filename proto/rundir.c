#include "proto/rundir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/decimal.h"
#include "base/directory-tag.h"

/* Raw system calls, for the reason that frame.h gives. */

struct endpoint {
	struct sockaddr_un address;
	int directory_fd;
	int socket;
};

const char *rundir_from_environment(void)
{
	const char *path = secure_getenv("TALLY_RUNDIR");

	return path && *path ? path : NULL;
}

const char *rundir_path(void)
{
	const char *path = rundir_from_environment();

	return path ? path : RUNDIR_DEFAULT;
}

static int open_socket(struct endpoint *endpoint)
{
	endpoint->socket = (int)syscall(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return endpoint->socket < 0 ? -errno : 0;
}

static int endpoint_open(struct endpoint *endpoint, const char *directory, const char *name)
{
	char *end = endpoint->address.sun_path;

	*endpoint = (struct endpoint){ .address.sun_family = AF_UNIX,
				       .directory_fd = -1,
				       .socket = -1 };
	if (strlen(directory) + 1 + strlen(name) < sizeof(endpoint->address.sun_path)) {
		end = stpcpy(end, directory);
	} else {
		endpoint->directory_fd = (int)syscall(SYS_openat, AT_FDCWD, directory,
						      O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (endpoint->directory_fd < 0)
			return -errno;
		end = decimal_append(stpcpy(end, "/proc/self/fd/"), endpoint->directory_fd);
	}
	stpcpy(stpcpy(end, "/"), name);
	return open_socket(endpoint);
}

static int endpoint_finish(const struct endpoint *endpoint, int err)
{
	if (endpoint->directory_fd >= 0)
		syscall(SYS_close, endpoint->directory_fd);
	if (err && endpoint->socket >= 0)
		syscall(SYS_close, endpoint->socket);
	return err ? err : endpoint->socket;
}

static int endpoint_connect(const struct endpoint *endpoint, int timeout_ms)
{
	struct timeval timeout = { .tv_sec = timeout_ms / 1000,
				   .tv_usec = timeout_ms % 1000 * 1000L };

	/* Where a sandbox refuses the time-out, a full backlog is one at once. */
	if (setsockopt(endpoint->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0 &&
	    fcntl(endpoint->socket, F_SETFL, O_NONBLOCK) < 0)
		return -errno;
	while (syscall(SYS_connect, endpoint->socket, &endpoint->address,
		       sizeof(endpoint->address)) < 0)
		if (errno != EINTR)
			return errno == EAGAIN ? -ETIMEDOUT : -errno;
	return 0;
}

int rundir_connect(const char *directory, const char *name, int timeout_ms)
{
	struct endpoint endpoint;
	int err = endpoint_open(&endpoint, directory, name);

	return endpoint_finish(&endpoint, err ?: endpoint_connect(&endpoint, timeout_ms));
}

int rundir_listen(const char *directory, const char *name, unsigned int mode)
{
	struct endpoint endpoint;
	const char *path = endpoint.address.sun_path;
	int err = endpoint_open(&endpoint, directory, name);

	if (err)
		return endpoint_finish(&endpoint, err);
	unlink(path);
	if (bind(endpoint.socket, (struct sockaddr *)&endpoint.address, sizeof(endpoint.address)) <
		    0 ||
	    chmod(path, mode) < 0 || listen(endpoint.socket, SOMAXCONN) < 0)
		err = -errno;
	return endpoint_finish(&endpoint, err);
}

bool rundir_find_alias(struct rundir_alias *alias, const char *directory)
{
	struct stat state;
	uint64_t tag = directory_tag(directory, &state);

	if (tag)
		*alias = (struct rundir_alias){ tag, state.st_uid };
	return tag;
}

static struct endpoint endpoint_of_alias(const struct rundir_alias *alias, int socket)
{
	struct endpoint endpoint = { .address = { AF_UNIX, "\0tally/" },
				     .directory_fd = -1,
				     .socket = socket };
	char *end =
		decimal_append(endpoint.address.sun_path + sizeof("tally/"), alias->digest >> 32);

	decimal_append(stpcpy(end, "-"), (uint32_t)alias->digest);
	return endpoint;
}

int rundir_connect_to_alias(const struct rundir_alias *alias, int timeout_ms)
{
	struct endpoint endpoint = endpoint_of_alias(alias, -1);
	struct ucred peer;
	int err = open_socket(&endpoint) ?: endpoint_connect(&endpoint, timeout_ms);

	if (!err && (getsockopt(endpoint.socket, SOL_SOCKET, SO_PEERCRED, &peer,
				&(socklen_t){ sizeof(peer) }) < 0 ||
		     (peer.uid != 0 && peer.uid != alias->owner && peer.uid != geteuid())))
		err = -EPERM;
	return endpoint_finish(&endpoint, err);
}

int rundir_listen_at_alias(const struct rundir_alias *alias, int socket)
{
	struct endpoint endpoint = endpoint_of_alias(alias, socket);
	int err = socket < 0 ? open_socket(&endpoint) : 0;

	if (!err && (bind(endpoint.socket, (struct sockaddr *)&endpoint.address,
			  sizeof(endpoint.address)) < 0 ||
		     listen(endpoint.socket, SOMAXCONN) < 0))
		err = -errno;
	return endpoint_finish(&endpoint, err);
}
