/*
 * A refusal is the daemon's answer to a request that it will not carry out: a reason, and a message
 * for the user. It is not a failure. Functions that take a struct refusal return 0, REFUSED with it
 * filled in, or -errno for what the system failed to do.
 */
#pragma once

#define REFUSED 1

/* As Status in control.proto. */
enum refusal_reason {
	REFUSAL_MALFORMED = 1,
	REFUSAL_UNSUPPORTED,
	REFUSAL_INVALID,
	REFUSAL_NO_SESSION,
	REFUSAL_NO_CHANNEL,
	REFUSAL_NO_GROUP,
	REFUSAL_NO_TRIGGER,
	REFUSAL_EXISTS,
	REFUSAL_PERMISSION,
	REFUSAL_LIMIT,
	REFUSAL_BUSY,
	REFUSAL_VERSION,
	REFUSAL_STOPPED,
	REFUSAL_UNCOUNTABLE,
	REFUSAL_SYSTEM,
	REFUSAL_LIBELF_VERSION,
	REFUSAL_CATALOGUE,
	REFUSAL_UNKNOWN_EVENT,
};

struct refusal {
	enum refusal_reason reason;
	char message[2048];
};

#define refuse(...) (refusal_set(__VA_ARGS__), REFUSED)

void refusal_set(struct refusal *refusal, enum refusal_reason reason, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
