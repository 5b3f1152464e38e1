#include "tests/api/peer.h"

#include <errno.h>

#include "proto/feature-bits.h"
#include "proto/fixed-limits.h"
#include "proto/frame.h"
#include "rules/filter/program.h"

static enum tally_error peer_connect(void *arg, void **connection, int timeout_ms,
				     char *reason, /* NOLINT(readability-non-const-parameter) */
				     size_t reason_size)
{
	struct peer *peer = arg;

	(void)timeout_ms;
	(void)reason;
	(void)reason_size;
	peer->connections++;
	peer->hung_up = false;
	*connection = &peer->connections;
	return TALLY_OK;
}

static void greet(struct peer *peer, uint64_t id)
{
	Rpc__Reply reply = REPLY(HELLO, hello, &peer->hello);

	reply.id = id;
	free(peer->greeting);
	peer->greeting = message_frame(&reply, &peer->greeting_size);
	peer->greeting_read = 0;
}

static ssize_t peer_write(void *arg, void *connection, const void *data, size_t size,
			  int timeout_ms)
{
	struct peer *peer = arg;
	AUTO_MESSAGE Rpc__Request *request =
		message_unpack(&rpc__request__descriptor, (const uint8_t *)data + FRAME_HEADER_SIZE,
			       size - FRAME_HEADER_SIZE);

	(void)timeout_ms;
	ck_assert_ptr_eq(connection, &peer->connections);
	if (request->body_case == RPC__REQUEST__BODY_HELLO) {
		if (!peer->silent)
			greet(peer, request->id);
		return (ssize_t)size;
	}
	if (peer->broken_writes) {
		peer->broken_writes--;
		peer->hung_up = true;
		return -EPIPE;
	}
	peer->requests++;
	if (peer->hang_ups) {
		peer->hang_ups--;
		peer->hung_up = true;
	}
	return (ssize_t)size;
}

static ssize_t give(const uint8_t *bytes, size_t end, size_t *position, void *buffer, size_t size)
{
	size_t count = end - *position < size ? end - *position : size;

	if (!count)
		return -ETIMEDOUT;
	memcpy(buffer, bytes + *position, count);
	*position += count;
	return (ssize_t)count;
}

static ssize_t peer_read(void *arg, void *connection, void *buffer, size_t size, int timeout_ms)
{
	struct peer *peer = arg;

	(void)connection;
	(void)timeout_ms;
	if (peer->hung_up)
		return 0;
	if (peer->piece && size > peer->piece)
		size = peer->piece;
	if (peer->greeting_read < peer->greeting_size)
		return give(peer->greeting, peer->greeting_size, &peer->greeting_read, buffer,
			    size);
	return give(peer->script, peer->script_size, &peer->script_read, buffer, size);
}

/* The peer may be gone by the time the fixture closes its handle. */
static void peer_close(void *arg, void *connection)
{
	(void)arg;
	(void)connection;
}

const struct tally_vector peer_vector = {
	.size = sizeof(peer_vector),
	.connect = peer_connect,
	.read = peer_read,
	.write = peer_write,
	.close = peer_close,
};

struct peer *peer_create(void)
{
	struct peer *peer = calloc(1, sizeof(*peer));

	rpc__hello__init(&peer->hello);
	peer->hello.protocol_version = PROTOCOL_VERSION;
	peer->hello.filter_format_version = FILTER_FORMAT_VERSION;
	peer->hello.release = "9.8.7";
	peer->next_id = 2; /* the greeting has 1 */
	return peer;
}

void peer_destroy(struct peer *peer)
{
	free(peer->greeting);
	free(peer->script);
	free(peer);
}

struct peer *peer_open(void)
{
	struct peer *peer = peer_create();

	open_vector(&peer_vector, peer);
	return peer;
}

void peer_say_bytes(struct peer *peer, const void *bytes, size_t size)
{
	uint8_t *script = realloc(peer->script, peer->script_size + size);

	ck_assert_ptr_nonnull(script);
	memcpy(script + peer->script_size, bytes, size);
	peer->script = script;
	peer->script_size += size;
}

void peer_say(struct peer *peer, const Rpc__Reply *reply)
{
	size_t size;
	AUTO_FREE uint8_t *frame = message_frame(reply, &size);

	peer_say_bytes(peer, frame, size);
}

void peer_answer(struct peer *peer, Rpc__Reply reply)
{
	reply.id = peer->next_id++;
	peer_say(peer, &reply);
}

static void sample_init_group(struct sample *sample)
{
	Rpc__Group *group = &sample->group;

	rpc__group__init(group);
	group->id = 30;
	group->type = RPC__GROUP_TYPE__GROUP_TYPE_USER_PER_USER;
	group->value_type = RPC__VALUE_TYPE__VALUE_TYPE_SIGNED_INT_64;
	group->cpu_count = 2;
	group->n_key_indices = group->n_cpus = group->n_values = ARRAY_LENGTH(sample->numbers);
	group->key_indices = sample->key_indices;
	group->cpus = sample->cpus;
	group->values = sample->numbers;
	group->n_overflows = 1;
	group->overflows = sample->overflows;
}

void sample_init(struct sample *sample)
{
	*sample = (struct sample){
		.snapshot = RPC__SNAPSHOT__INIT,
		.session = RPC__SESSION__INIT,
		.channel = RPC__CHANNEL__INIT,
		.channels = { &sample->channel },
		.values = RPC__CHANNEL_VALUES__INIT,
		.all_values = { &sample->values, &sample->values },
		.key = { RPC__KEY__INIT, RPC__KEY__INIT },
		.keys = { &sample->key[0], &sample->key[1] },
		.groups = { &sample->group },
		.key_indices = { 0, 0, 1 },
		.cpus = { 0, 1, 1 },
		.numbers = { 3, 4, -5 },
		.overflows = { 2, 2 },
	};
	sample_init_group(sample);
	for (size_t i = 0; i < ARRAY_LENGTH(sample->key); i++) {
		sample->key[i].text = (ProtobufCBinaryData){ 1, (uint8_t *)&"ab"[i] };
		sample->key[i].name_length = sample->key[i].series_length = 1;
	}
	sample->channel.id = sample->values.channel_id = 20;
	sample->channel.name = "c";
	sample->channel.type = RPC__CHANNEL_TYPE__CHANNEL_TYPE_USER;
	sample->values.n_keys = sample->values.key_count = 2;
	sample->values.keys = sample->keys;
	sample->values.n_groups = 1;
	sample->values.groups = sample->groups;
	sample->session.id = 10;
	sample->session.name = "s";
	sample->session.n_channels = 1;
	sample->session.channels = sample->channels;
	sample->snapshot.session = &sample->session;
	sample->snapshot.n_channels = 1;
	sample->snapshot.channels = sample->all_values;
}
