#include "libctl/control/snapshot/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "proto/scoped.h"

static int write_all(int fd, const char *data, size_t size)
{
	while (size) {
		ssize_t written = write(fd, data, size);

		if (written < 0 && errno == EINTR)
			continue;
		if (written < 0)
			return -errno;
		data += written;
		size -= written;
	}
	return 0;
}

/* The SIGPIPE that a vanished reader causes is held back and then consumed. */
static int write_to_special_file(const char *path, const void *data, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	sigset_t broken_pipe;
	sigset_t pending;
	sigset_t mask;

	if (fd < 0)
		return -errno;
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &mask);
	sigpending(&pending);

	int err = write_all(fd, data, size);

	if (err == -EPIPE && !sigismember(&pending, SIGPIPE))
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	return err;
}

/* Not mkstemp(), whose files ignore the umask. */
static int create_beside(const char *path, mode_t mode, char temporary[PATH_MAX])
{
	const char *slash = strrchr(path, '/');
	uint64_t token;

	if (getrandom(&token, sizeof(token), 0) < 0)
		return -errno;
	if (snprintf(temporary, PATH_MAX, "%.*s.tally-%016" PRIx64,
		     slash ? (int)(slash + 1 - path) : 0, path, token) >= PATH_MAX)
		return -ENAMETOOLONG;
	int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	return fd < 0 ? -errno : fd;
}

/* @old is NULL for a new file. */
static int write_and_rename(const char *path, const struct stat *old, const void *data, size_t size)
{
	char temporary[PATH_MAX];
	AUTO_CLOSE int fd = create_beside(path, old ? S_IRUSR | S_IWUSR : DEFFILEMODE, temporary);

	if (fd < 0)
		return fd;
	int err = write_all(fd, data, size);

	if (!err && old && fchmod(fd, old->st_mode & ACCESSPERMS) < 0)
		err = -errno;
	if (!err && (fsync(fd) < 0 || rename(temporary, path) < 0))
		err = -errno;
	if (err)
		unlink(temporary);
	return err;
}

int replace_file(const char *path, const void *data, size_t size)
{
	char target[PATH_MAX];
	struct stat old;

	if (stat(path, &old) < 0)
		return errno == ENOENT ? write_and_rename(path, NULL, data, size) : -errno;
	if (!S_ISREG(old.st_mode))
		return write_to_special_file(path, data, size);
	return realpath(path, target) ? write_and_rename(target, &old, data, size) : -errno;
}
