/*
 * A handle is a program's connection to a daemon, with its options and its last failure. Its memory
 * lasts until it is closed and the last object made from it is destroyed.
 */
#pragma once

#include <stdatomic.h>
#include <tally/handle.h>

#include "libctl/control/failure.h"
#include "libctl/control/wire/link.h"

struct tally {
	atomic_size_t references;
	int flags; /* TALLY_O_*; closing sets NODEV and NOSYS */
	int timeout_ms;
	char *rundir; /* the vector's argument after a plain open */
	struct link link;
	struct catalogue *catalogue; /* NULL until it is needed */
	struct fault failure;
};

struct tally *handle_ref(struct tally *handle);

/* Accepts NULL. */
void handle_unref(struct tally *handle);

/* Where failures go: for NULL, to the calling thread's own record. */
struct fault *handle_failure(const struct tally *handle);

/* Each records a failure on @handle, which may be NULL, and gives its code. */
#define fail(handle, code, ...) failure_set(handle_failure(handle), code, __VA_ARGS__)
#define fail_plain(handle, code) failure_set_plain(handle_failure(handle), code)
#define fail_memory(handle) fail_plain(handle, TALLY_ERR_NO_MEMORY)
#define fail_argument(handle) \
	fail(handle, TALLY_ERR_INVALID, "%s() was given NULL or a value out of range", __func__)
