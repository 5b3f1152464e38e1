/*
 * Any number of parcels behind one descriptor, for systemd to keep. Its store takes a message and
 * a search for each descriptor, so it is given only a socket that has them all in flight.
 *
 * Each packet holds the protocol's version. Its first descriptor is a file of framed Parts, and the
 * others are those Parts', in order.
 */
#pragma once

#include "proto/frame.h"
#include "proto/parcel.h"

struct stash {
	int sender;
	int receiver;

	/* The packet that is being filled. All its descriptors but the first are borrowed. */
	struct frame_fds packet;
	int err; /* after the first, nothing more is put */
};

void stash_begin(struct stash *stash);

/* The descriptors have to stay open until the end. */
void stash_put(struct stash *stash, const struct parcel *parcel);

/*
 * 0 or -errno. Either way the caller owns *@socket, which may be -1, and it has the parcels that
 * were put before any error.
 */
int stash_end(struct stash *stash, int *socket);

/* Empties @socket in order, up to the first error. @take may take the parcel. */
int stash_read(int socket, void (*take)(void *context, struct parcel *parcel), void *context);
