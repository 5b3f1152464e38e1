/* SPDX-License-Identifier: MIT */
#ifndef TALLY_VECTOR_H
#define TALLY_VECTOR_H

#include <tally/error.h>

/**
 * Carries a handle's bytes in place of the daemon's socket. A handle has one connection for its
 * requests, replaced when it breaks, and one for each subscription. Every function gets the @arg of
 * tally_vopen(). A @timeout_ms is -1 for no bound, and 0 for no waiting.
 */
struct tally_vector {
	/** sizeof(struct tally_vector). Later versions add optional members at the end. */
	size_t size;

	/**
	 * Opens a byte stream to a daemon, and may set *@connection to anything. On failure, may
	 * write a line that names the cause to @reason.
	 */
	enum tally_error (*connect)(void *arg, void **connection, int timeout_ms, char *reason,
				    size_t reason_size);

	/** Gives 1 to @size bytes, 0 at the end of the stream, -ETIMEDOUT, or another -errno. */
	ssize_t (*read)(void *arg, void *connection, void *buffer, size_t size, int timeout_ms);

	/** Takes 1 to @size bytes, or gives -ETIMEDOUT or another -errno. */
	ssize_t (*write)(void *arg, void *connection, const void *data, size_t size,
			 int timeout_ms);

	/** Called once for each successful connect. */
	void (*close)(void *arg, void *connection);

	/**
	 * Optional: a descriptor that polls readable whenever read would not wait, or -1. It makes
	 * subscriptions pollable, and shows that a daemon has gone before a request is risked on
	 * it.
	 */
	int (*get_fd)(void *arg, void *connection);
};

/** Reaches the daemon of a given run directory. @arg is its path, a string. Static. */
TALLY_API const struct tally_vector *tally_rundir_vector(void);

/**
 * Talks through the standard input and output of a command, such as "ssh host tallyctl stdio". @arg
 * is the command, a string for /bin/sh -c. Each connection runs it anew, with the caller's standard
 * error. Closing ends its input, kills it if it lingers for two seconds or has just timed out, and
 * reaps it. What it started in turn is not killed, so a long-lived one should `exec`. Static.
 */
TALLY_API const struct tally_vector *tally_command_vector(void);

/**
 * Serves a file of tally_snapshot_save() as if a daemon held that one session. @arg is its path, a
 * string. Listing sessions and reading work; all else gives TALLY_ERR_UNSUPPORTED. The file is read
 * whole when the handle connects, which no time-out bounds. Static.
 */
TALLY_API const struct tally_vector *tally_file_vector(void);

/**
 * Gives a blocking, close-on-exec socket to the daemon on which nothing has been said, for relaying
 * another process's bytes. The caller closes it. With a NULL @rundir, the daemon is that of
 * tally_open(). tally_errmsg(NULL, ...) names the cause of a failure.
 */
TALLY_API enum tally_error tally_open_socket(const char *rundir, int *fd);

#endif
