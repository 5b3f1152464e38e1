#include "consumerd/read-reply.h"

#include "proto/bounds.h"

/* More than any of these takes on the wire. */
#define READING_BYTES 128
#define CELL_BYTES 20
#define KEY_BYTES (LIMIT_KEY_LENGTH + 64)

/* Far quicker than the exact size, which only a reply near the limit needs. */
static uint64_t size_at_most(const Consumer__Reading *reading)
{
	return READING_BYTES + ((uint64_t)reading->n_values + reading->n_wraps) * CELL_BYTES +
	       (uint64_t)reading->n_keys * KEY_BYTES;
}

static bool fits(const Consumer__Reply *reply, size_t limit)
{
	uint64_t size = READING_BYTES;

	for (size_t i = 0; i < reply->n_readings; i++)
		size += size_at_most(reply->readings[i]);
	return size <= limit || consumer__reply__get_packed_size(reply) <= limit;
}

/* False if there is nothing left to drop. */
static bool drop_largest(const Consumer__Reply *reply)
{
	Consumer__Reading *largest = NULL;
	size_t largest_size = 0;

	for (size_t i = 0; i < reply->n_readings; i++) {
		size_t size = consumer__reading__get_packed_size(reply->readings[i]);

		if (!reply->readings[i]->error && size > largest_size) {
			largest = reply->readings[i];
			largest_size = size;
		}
	}
	if (largest)
		reading_fail(largest, -EMSGSIZE);
	return largest != NULL;
}

void read_reply_fit(const Consumer__Reply *reply, size_t limit)
{
	while (!fits(reply, limit) && drop_largest(reply))
		;
}

struct packet *read_reply_new(struct registry *registry, uint64_t id,
			      const Consumer__Sources *sources)
{
	size_t count = sources->n_sources;
	AUTO_FREE Consumer__Reading *readings = calloc(count + 1, sizeof(*readings));
	AUTO_FREE Consumer__Reading **pointers = calloc(count + 1, sizeof(Consumer__Reading *));
	Consumer__Reply reply = CONSUMER__REPLY__INIT;

	if (!readings || !pointers)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		consumer__reading__init(&readings[i]);
		readings[i].source = sources->sources[i];
		pointers[i] = &readings[i];
	}
	registry_read(registry, readings, count);
	reply.id = id;
	reply.n_readings = count;
	reply.readings = pointers;
	read_reply_fit(&reply, LIMIT_REPLY);
	struct packet *packet = packet_new(&reply.base);

	for (size_t i = 0; i < count; i++)
		reading_clear(&readings[i]);
	return packet;
}
