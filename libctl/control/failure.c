#include "libctl/control/failure.h"

#include <errno.h>

#include "base/scoped.h"

_Static_assert(TALLY_ERR_INVALID == EINVAL, "callers may compare with either");

static const struct {
	enum tally_error code;
	const char *text;
} descriptions[] = {
	{ TALLY_OK, "success" },
	{ TALLY_ERR_INVALID, "invalid argument" },
	{ TALLY_ERR_VERSION_TOO_NEW, "the program needs a newer libtally-ctl" },
	{ TALLY_ERR_VERSION_TOO_OLD, "the program's API version is no longer supported" },
	{ TALLY_ERR_NO_DAEMON, "no daemon is running" },
	{ TALLY_ERR_BUSY, "the daemon is at its connection limit, or stopping" },
	{ TALLY_ERR_PERMISSION, "permission denied" },
	{ TALLY_ERR_NO_MEMORY, "out of memory" },
	{ TALLY_ERR_FILTER_VERSION, "the library's filter format is newer than the daemon's" },
	{ TALLY_ERR_LIBELF_VERSION, "the daemon's libelf is too old" },
	{ TALLY_ERR_CATALOGUE, "the event and type catalogue failed to load" },
	{ TALLY_ERR_PROTOCOL_VERSION, "the library and the daemon have no protocol in common" },
	{ TALLY_ERR_NOT_CONNECTED, "the handle is closed, or was opened with TALLY_O_NODEV" },
	{ TALLY_ERR_TIMEOUT, "the daemon did not answer in time" },
	{ TALLY_ERR_DISCONNECTED, "the connection to the daemon was lost" },
	{ TALLY_ERR_PROTOCOL, "the peer sent a malformed message" },
	{ TALLY_ERR_SYSTEM, "a system call failed" },
	{ TALLY_ERR_UNSUPPORTED, "the request is not supported" },
	{ TALLY_ERR_NO_SESSION, "no such session" },
	{ TALLY_ERR_NO_CHANNEL, "no such channel" },
	{ TALLY_ERR_NO_GROUP, "no such group" },
	{ TALLY_ERR_NO_TRIGGER, "no such trigger" },
	{ TALLY_ERR_EXISTS, "the name is already in use" },
	{ TALLY_ERR_LIMIT, "a limit would be exceeded" },
	{ TALLY_ERR_STOPPED, "the session is stopped" },
	{ TALLY_ERR_UNCOUNTABLE, "the kernel event cannot be counted here" },
	{ TALLY_ERR_DAEMON, "the daemon could not carry out the request" },
	{ TALLY_ERR_FILTER, "invalid filter" },
	{ TALLY_ERR_KEY_TEMPLATE, "invalid key template" },
	{ TALLY_ERR_UNKNOWN_EVENT, "unknown kernel event" },
	{ TALLY_ERR_FILE_CORRUPT, "the snapshot file is truncated or damaged" },
	{ TALLY_ERR_FILE_VERSION, "the snapshot file is in a newer format" },
};

const char *error_describe(int code)
{
	for (size_t i = 0; i < ARRAY_LENGTH(descriptions); i++)
		if ((int)descriptions[i].code == code)
			return descriptions[i].text;
	return "unknown error";
}

enum tally_error error_from_errno(int number)
{
	switch (number) {
	case EACCES:
	case EPERM:
		return TALLY_ERR_PERMISSION;
	case ENOMEM:
		return TALLY_ERR_NO_MEMORY;
	case ETIMEDOUT:
		return TALLY_ERR_TIMEOUT;
	default:
		return TALLY_ERR_SYSTEM;
	}
}
