#include "base/replace-file.h"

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

#include "base/scoped.h"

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
static int write_to_stream(int fd, const void *data, size_t size)
{
	sigset_t broken_pipe;
	sigset_t pending;
	sigset_t mask;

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

static int write_to_special_file(const char *path, const void *data, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : write_to_stream(fd, data, size);
}

/* The descriptor of this process that @path stands for, as it does in a shell; or -1. */
static int named_descriptor(const char *path)
{
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };

	if (strcmp(path, "/dev/stdout") == 0)
		return STDOUT_FILENO;
	if (strcmp(path, "/dev/stderr") == 0)
		return STDERR_FILENO;
	for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
		size_t length = strlen(folders[i]);
		char *end;

		if (strncmp(path, folders[i], length) != 0)
			continue;
		unsigned long fd = strtoul(path + length, &end, 10);

		if (end > path + length && !*end && fd <= INT_MAX)
			return (int)fd;
	}
	return -1;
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

	/* Only root may give a file away, and only root could otherwise lock its owner out. */
	if (!err && old && fchown(fd, old->st_uid, old->st_gid) < 0 && errno != EPERM &&
	    errno != EINVAL)
		err = -errno;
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
	int fd = named_descriptor(path);

	if (fd >= 0)
		return write_to_stream(fd, data, size);
	if (stat(path, &old) < 0)
		return errno == ENOENT ? write_and_rename(path, NULL, data, size) : -errno;
	if (!S_ISREG(old.st_mode))
		return write_to_special_file(path, data, size);
	return realpath(path, target) ? write_and_rename(target, &old, data, size) : -errno;
}
