/*
 * Any number of bundles behind one descriptor, for systemd to keep. Its store takes a message and
 * a search for each descriptor, so it is given only a socket that has them all in flight.
 *
 * Each packet holds the protocol's version. Its first descriptor is a file of framed Parts, and the
 * others are those Parts', in order.
 */
#pragma once

#include "proto/fd-bundle.h"
#include "proto/frame.h"

struct stash {
	int sender;
	int receiver;

	/* The packet that is being filled. All its descriptors but the first are borrowed. */
	struct frame_fds packet;
	int err; /* after the first, nothing more is put */
};

void stash_begin(struct stash *stash);

/* The descriptors have to stay open until the end. */
void stash_put(struct stash *stash, const struct fd_bundle *bundle);

/*
 * 0 or -errno. Either way the caller owns *@socket, which may be -1, and it has the bundles that
 * were put before any error.
 */
int stash_end(struct stash *stash, int *socket);

/* Empties @socket in order, up to the first error. @take may take the bundle. */
int stash_read(int socket, void (*take)(void *context, struct fd_bundle *bundle), void *context);
