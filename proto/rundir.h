/*
 * The run directory holds a daemon's sockets, and is how a process finds its one daemon. Nothing
 * here allocates.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define RUNDIR_DEFAULT "/run/tally"

#define RUNDIR_CONTROL_SOCKET "control.sock"
#define RUNDIR_ATTACH_SOCKET "attach.sock"
#define RUNDIR_REPORT_SOCKET "report.sock"
#define RUNDIR_CONSUMER_SOCKET "consumer.sock"
#define RUNDIR_GENERATION_FILE "generation"
#define RUNDIR_PID_FILE "sessiond.pid"

/* TALLY_RUNDIR; NULL if it is empty or the program is setuid. */
const char *rundir_from_environment(void);

/* That, or the default. */
const char *rundir_path(void);

/*
 * Both give a close-on-exec socket or -errno, and take directories too long for a socket address.
 * Connecting waits up to @timeout_ms, which is above 0, for room in the listener's backlog.
 * Listening replaces a stale socket, so the caller has to know that nobody serves it.
 */
int rundir_connect(const char *directory, const char *name, int timeout_ms);
int rundir_listen(const char *directory, const char *name, unsigned int mode);

/*
 * The alias is an abstract name of the attach socket, for a process that has seen the directory and
 * then lost sight of it, as in a chroot. It is made of the directory's tag (base/directory-tag.h).
 */
struct rundir_alias {
	uint64_t digest; /* 0 if there is none */
	uid_t owner;
};

/* @directory is absolute. False if it is not there, and *@alias then stays as it was. */
bool rundir_find_alias(struct rundir_alias *alias, const char *directory);

/* Anybody can take such a name, so this is -EPERM but for root, the owner or the caller's user. */
int rundir_connect_to_alias(const struct rundir_alias *alias, int timeout_ms);

/* Takes @socket, which is unbound; or -1 for a new one. */
int rundir_listen_at_alias(const struct rundir_alias *alias, int socket);
