/* SPDX-License-Identifier: MIT */
#ifndef TALLY_ERROR_H
#define TALLY_ERROR_H

#include <tally/api.h>

/**
 * Why a call failed. A request that fails changes nothing, unless the code is NO_MEMORY, TIMEOUT,
 * DISCONNECTED or PROTOCOL: those can strike after the daemon has acted.
 */
enum tally_error {
	TALLY_OK = 0,
	TALLY_ERR_INVALID = 22, /* EINVAL: a bad argument, name or combination of options */

	/* Handles and connections */
	TALLY_ERR_VERSION_TOO_NEW = 1000, /* the caller's version is newer than the library */
	TALLY_ERR_VERSION_TOO_OLD = 1001, /* it is older than the oldest supported */
	TALLY_ERR_NO_DAEMON = 1002,
	TALLY_ERR_BUSY = 1003, /* the daemon is at its connection limit, or stopping */
	TALLY_ERR_PERMISSION = 1004,
	TALLY_ERR_NO_MEMORY = 1005,
	TALLY_ERR_FILTER_VERSION = 1006,   /* the daemon cannot read the library's filters */
	TALLY_ERR_LIBELF_VERSION = 1007,   /* the daemon's libelf is too old */
	TALLY_ERR_CATALOGUE = 1008,        /* the event and type catalogue failed to load */
	TALLY_ERR_PROTOCOL_VERSION = 1009, /* library and daemon have no protocol in common */
	TALLY_ERR_NOT_CONNECTED = 1010,    /* the handle has TALLY_O_NODEV, or is closed */
	TALLY_ERR_TIMEOUT = 1011,
	TALLY_ERR_DISCONNECTED = 1012,
	TALLY_ERR_PROTOCOL = 1013, /* the peer sent something malformed */
	TALLY_ERR_SYSTEM = 1014,   /* a system call failed in this process */

	/* Requests */
	TALLY_ERR_UNSUPPORTED = 1100, /* by this daemon, or by a snapshot file */
	TALLY_ERR_NO_SESSION = 1101,
	TALLY_ERR_NO_CHANNEL = 1102,
	TALLY_ERR_NO_GROUP = 1103,
	TALLY_ERR_NO_TRIGGER = 1104,
	TALLY_ERR_EXISTS = 1105,
	TALLY_ERR_LIMIT = 1106,
	TALLY_ERR_STOPPED = 1107,     /* the session has to be started for this */
	TALLY_ERR_UNCOUNTABLE = 1108, /* this machine or user cannot count that kernel event */
	TALLY_ERR_DAEMON = 1109,      /* the daemon failed, or refused for a reason unknown here */

	/* Rules */
	TALLY_ERR_FILTER = 1200,        /* see tally_error_offset() */
	TALLY_ERR_KEY_TEMPLATE = 1201,  /* likewise */
	TALLY_ERR_UNKNOWN_EVENT = 1202, /* no kernel event has that name or location */

	/* Snapshot files */
	TALLY_ERR_FILE_CORRUPT = 1300, /* truncated, damaged, or no snapshot at all */
	TALLY_ERR_FILE_VERSION = 1301  /* in a newer format than the library reads */
};

/**
 * The enum tally_error of the last failure on @handle or on an object made from it; success leaves
 * it alone. The status INVALID_PARAMETER is not recorded. With NULL, gives the calling thread's
 * last failure that had no handle, such as that of an open.
 */
TALLY_API int tally_errno(const struct tally *handle);

/**
 * A line about @error; never NULL. If @error is what tally_errno(@handle) gives, the line names
 * the cause of that failure, and lasts until the next one or tally_close(). @handle may be NULL.
 */
TALLY_API const char *tally_errmsg(const struct tally *handle, int error);

/** Where in a filter or key template the last failure lies, in bytes from 0; otherwise -1. */
TALLY_API ssize_t tally_error_offset(const struct tally *handle);

#endif
