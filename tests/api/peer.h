/*
 * A scripted daemon behind a vector, to say what no real one does. Its argument is a struct peer.
 */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/message.h"
#include "tests/api/fixture.h"

struct peer {
	/* Set by the test. */
	Rpc__Hello hello;
	size_t piece;      /* the most that one read gives; 0 for no limit */
	int hang_ups;      /* so many requests are taken and never answered */
	int broken_writes; /* so many requests cannot be written */
	bool silent;       /* it does not even greet */

	/* Counted by the peer, without greetings. */
	int connections;
	int requests;

	uint8_t *greeting;
	size_t greeting_size;
	size_t greeting_read;
	uint8_t *script;
	size_t script_size;
	size_t script_read;
	bool hung_up;
	uint64_t next_id;
};

extern const struct tally_vector peer_vector;

/* A peer with this release's versions. */
struct peer *peer_create(void);
void peer_destroy(struct peer *peer);
DEFINE_AUTO(peer, peer_destroy)

/* A peer that the fixture's handle is connected to. */
struct peer *peer_open(void);

/* Queues bytes, or a message as it is. Once they have all been read, reads time out. */
void peer_say_bytes(struct peer *peer, const void *bytes, size_t size);
void peer_say(struct peer *peer, const Rpc__Reply *reply);

/* Queues the reply to the next request, with the ID that that will have. */
void peer_answer(struct peer *peer, Rpc__Reply reply);

#define REPLY(kind, member, body)                                                \
	((Rpc__Reply){ .base = PROTOBUF_C_MESSAGE_INIT(&rpc__reply__descriptor), \
		       .message = "",                                            \
		       .body_case = RPC__REPLY__BODY_##kind,                     \
		       .member = (body) })

/* The session "s" with the per-UID channel "c": the keys "a" and "b" in one group of two CPUs. */
struct sample {
	Rpc__Snapshot snapshot;
	Rpc__Session session;
	Rpc__Channel channel, *channels[1];
	Rpc__ChannelValues values, *all_values[2];
	Rpc__Key key[2], *keys[2];
	Rpc__Group group, *groups[1];
	uint32_t key_indices[3], cpus[3], overflows[2];
	int64_t numbers[3];
};

void sample_init(struct sample *sample);
