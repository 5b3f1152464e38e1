/*
 * Preload this, and an unmodified program emits an event for each of these calls:
 *
 *   libc:open      path, flags, errno     open, openat, creat and their variants
 *   libc:fopen     path, mode, errno
 *   libc:close     fd, errno
 *   libc:read      fd, bytes, errno       read, pread
 *   libc:write     fd, bytes, errno       write, pwrite
 *   libc:fsync     fd, errno              fsync, fdatasync
 *   libc:malloc    size                   malloc, calloc
 *   libc:realloc   size
 *   libc:free                             of anything but NULL
 *
 *   tallyctl run --user=libc:open --by=path -- env LD_PRELOAD=libtally-libc.so tar cf x.tar docs
 *
 * errno is 0 for a call that succeeded. Calls within libc, such as fwrite()'s to write(), cannot be
 * seen. libtally makes raw system calls and never allocates, so no event leads back here.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <tally/event.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names. */

/* What programs built with _FORTIFY_SOURCE call. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int directory, const char *path, int flags);
int __openat64_2(int directory, const char *path, int flags);
ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);

/* Found on first use, because other libraries' constructors may run before any of ours. */
static void *find_next(void **cache, const char *name)
{
	void *function = __atomic_load_n(cache, __ATOMIC_RELAXED);

	if (!function) {
		function = dlsym(RTLD_NEXT, name);
		__atomic_store_n(cache, function, __ATOMIC_RELAXED);
	}
	return function;
}

/* The definition of @function that this file hides. */
#define NEXT(function)                                                 \
	({                                                             \
		static void *cache;                                    \
		(__typeof__(&(function)))find_next(&cache, #function); \
	})

/* The mode that follows @flags, where they call for one. */
#define MODE_AFTER(flags)                                                   \
	({                                                                  \
		va_list rest;                                               \
		va_start(rest, flags);                                      \
		mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0; \
		va_end(rest);                                               \
		mode;                                                       \
	})

static bool takes_mode(int flags)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

static int error_of(ssize_t result)
{
	return result < 0 ? errno : 0;
}

/* ---- The events. Each passes its call's result through. */

static int opened(const char *path, int flags, int fd)
{
	int error = error_of(fd);

	TALLY_EVENT(libc, open, TALLY_STR(path, error == EFAULT ? NULL : path),
		    TALLY_INT(flags, flags), TALLY_INT(errno, error));
	return fd;
}

static FILE *opened_stream(const char *path, const char *mode, FILE *stream)
{
	int error = stream ? 0 : errno;

	TALLY_EVENT(libc, fopen, TALLY_STR(path, error == EFAULT ? NULL : path),
		    TALLY_STR(mode, mode), TALLY_INT(errno, error));
	return stream;
}

static ssize_t was_read(int fd, ssize_t bytes)
{
	TALLY_EVENT(libc, read, TALLY_INT(fd, fd), TALLY_UINT(bytes, bytes < 0 ? 0 : bytes),
		    TALLY_INT(errno, error_of(bytes)));
	return bytes;
}

static ssize_t written(int fd, ssize_t bytes)
{
	TALLY_EVENT(libc, write, TALLY_INT(fd, fd), TALLY_UINT(bytes, bytes < 0 ? 0 : bytes),
		    TALLY_INT(errno, error_of(bytes)));
	return bytes;
}

static int synced(int fd, int result)
{
	TALLY_EVENT(libc, fsync, TALLY_INT(fd, fd), TALLY_INT(errno, error_of(result)));
	return result;
}

static void *allocated(size_t size, void *memory)
{
	TALLY_EVENT(libc, malloc, TALLY_UINT(size, size));
	return memory;
}

/* ---- Files */

int open(const char *path, int flags, ...)
{
	return opened(path, flags, NEXT(open)(path, flags, MODE_AFTER(flags)));
}

int open64(const char *path, int flags, ...)
{
	return opened(path, flags, NEXT(open64)(path, flags, MODE_AFTER(flags)));
}

int openat(int directory, const char *path, int flags, ...)
{
	return opened(path, flags, NEXT(openat)(directory, path, flags, MODE_AFTER(flags)));
}

int openat64(int directory, const char *path, int flags, ...)
{
	return opened(path, flags, NEXT(openat64)(directory, path, flags, MODE_AFTER(flags)));
}

int __open_2(const char *path, int flags)
{
	return opened(path, flags, NEXT(__open_2)(path, flags));
}

int __open64_2(const char *path, int flags)
{
	return opened(path, flags, NEXT(__open64_2)(path, flags));
}

int __openat_2(int directory, const char *path, int flags)
{
	return opened(path, flags, NEXT(__openat_2)(directory, path, flags));
}

int __openat64_2(int directory, const char *path, int flags)
{
	return opened(path, flags, NEXT(__openat64_2)(directory, path, flags));
}

int creat(const char *path, mode_t mode)
{
	return opened(path, O_CREAT | O_WRONLY | O_TRUNC, NEXT(creat)(path, mode));
}

int creat64(const char *path, mode_t mode)
{
	return opened(path, O_CREAT | O_WRONLY | O_TRUNC, NEXT(creat64)(path, mode));
}

FILE *fopen(const char *path, const char *mode)
{
	return opened_stream(path, mode, NEXT(fopen)(path, mode));
}

FILE *fopen64(const char *path, const char *mode)
{
	return opened_stream(path, mode, NEXT(fopen64)(path, mode));
}

int close(int fd)
{
	int result = NEXT(close)(fd);

	TALLY_EVENT(libc, close, TALLY_INT(fd, fd), TALLY_INT(errno, error_of(result)));
	return result;
}

ssize_t read(int fd, void *buffer, size_t size)
{
	return was_read(fd, NEXT(read)(fd, buffer, size));
}

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
	return was_read(fd, NEXT(__read_chk)(fd, buffer, size, room));
}

ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
	return was_read(fd, NEXT(pread)(fd, buffer, size, offset));
}

ssize_t pread64(int fd, void *buffer, size_t size, off64_t offset)
{
	return was_read(fd, NEXT(pread64)(fd, buffer, size, offset));
}

ssize_t write(int fd, const void *buffer, size_t size)
{
	return written(fd, NEXT(write)(fd, buffer, size));
}

ssize_t pwrite(int fd, const void *buffer, size_t size, off_t offset)
{
	return written(fd, NEXT(pwrite)(fd, buffer, size, offset));
}

ssize_t pwrite64(int fd, const void *buffer, size_t size, off64_t offset)
{
	return written(fd, NEXT(pwrite64)(fd, buffer, size, offset));
}

int fsync(int fd)
{
	return synced(fd, NEXT(fsync)(fd));
}

int fdatasync(int fd)
{
	return synced(fd, NEXT(fdatasync)(fd));
}

/* ---- Memory. A dlsym() that succeeds allocates nothing, since glibc 2.34. */

static __typeof__(&free) next_free(void)
{
	return NEXT(free);
}

void *malloc(size_t size)
{
	/* dlsym() frees an earlier failure's message, so find free() before there is one. */
	next_free();
	return allocated(size, NEXT(malloc)(size));
}

void *calloc(size_t count, size_t size)
{
	return allocated(count * size, NEXT(calloc)(count, size));
}

void *realloc(void *memory, size_t size)
{
	TALLY_EVENT(libc, realloc, TALLY_UINT(size, size));
	return NEXT(realloc)(memory, size);
}

void free(void *memory)
{
	if (!memory)
		return;
	TALLY_EVENT(libc, free);
	next_free()(memory);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
