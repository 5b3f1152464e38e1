/*
 * A bundle is all that it takes to make a source again: descriptors, and bytes that only the
 * source's own kind can read. Each daemon holds every bundle, and so can refill the other. One
 * travels as a run of Parts with a descriptor each; see consumer.proto.
 */
#pragma once

#include <stdbool.h>

#include "proto/consumer.pb-c.h"

/* Zero is empty. */
struct fd_bundle {
	uint64_t id; /* first, for indexes */
	Consumer__Kind kind;
	uint8_t *state;
	size_t state_size;

	int *fds; /* -1 for one that has been taken */
	size_t fd_count;
};

/* Copies @state, and makes room for @fd_count descriptors, each -1 so far. 0 or -ENOMEM. */
int fd_bundle_init(struct fd_bundle *bundle, Consumer__Kind kind, const void *state,
		   size_t state_size, size_t fd_count);
int fd_bundle_init_packed(struct fd_bundle *bundle, Consumer__Kind kind,
			  const ProtobufCMessage *state, size_t fd_count);

/* Both leave it empty. The second is for descriptors that are only borrowed. */
void fd_bundle_close(struct fd_bundle *bundle);
void fd_bundle_forget(struct fd_bundle *bundle);

size_t fd_bundle_part_count(const struct fd_bundle *bundle);

/* Gives the descriptor to send with @part, or -1. Both are borrowed from @bundle. */
int fd_bundle_get_part(const struct fd_bundle *bundle, size_t position, Consumer__Part *part);

/*
 * Takes @fd, which is -1 if none came. 1 once @bundle is whole, and 0 until then. -EMFILE means
 * that it has ended with descriptors missing; after any error, only fd_bundle_close() is of use.
 */
int fd_bundle_put_part(struct fd_bundle *bundle, const Consumer__Part *part, int fd);
