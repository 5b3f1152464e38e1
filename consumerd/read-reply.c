#include "consumerd/read-reply.h"

#include "consumerd/key-list.h"
#include "consumerd/source/legend.h"
#include "consumerd/sum.h"
#include "proto/bounds.h"

/* More than any of these takes on the wire. */
#define READING_BYTES 128
#define CELL_BYTES 20
#define KEY_BYTES (LIMIT_KEY_LENGTH + 64)

/* Far quicker than the exact size, which only a reply near the limit needs. */
static uint64_t size_at_most(const Consumer__Reading *reading)
{
	return READING_BYTES +
	       ((uint64_t)reading->n_values + reading->n_wraps + reading->n_key_slots) * CELL_BYTES;
}

static bool fits(const Consumer__Reply *reply, size_t limit)
{
	uint64_t size = READING_BYTES + (uint64_t)reply->n_keys * KEY_BYTES;

	for (size_t i = 0; i < reply->n_readings; i++)
		size += size_at_most(reply->readings[i]);
	for (size_t i = 0; i < reply->n_sums; i++)
		size += size_at_most(reply->sums[i]);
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

/* A reply in the making. Its arrays have room for every source and every sum. */
struct draft {
	Consumer__Reply reply;
	Consumer__Reading *room;
	size_t room_used;
	struct key_list keys;
	struct sum *sum; /* what the sources that are now read go into; NULL to send them whole */
};

static Consumer__Reading *next_reading(struct draft *draft, uint64_t source)
{
	Consumer__Reading *reading = &draft->room[draft->room_used];

	consumer__reading__init(reading);
	reading->source = source;
	return reading;
}

/* Without a copy the source has no legend, which is always safe. */
static void set_legend(struct source *source, uint64_t id, void *legend)
{
	(void)id;
	if (!source)
		return;
	legend_free(source->legend);
	source->legend = legend_copy(legend);
}

static void read_source(struct source *source, uint64_t id, void *context)
{
	struct draft *draft = context;
	Consumer__Reading *reading = next_reading(draft, id);
	int err = source ? source->ops->read(source, reading) : -ENOENT;

	if (!err && draft->sum && sum_add(draft->sum, source->legend, reading)) {
		reading_clear(reading);
		return;
	}
	if (!err)
		err = key_list_take(&draft->keys, reading);
	if (err)
		reading_fail(reading, err);
	reading->lacks_legend = !source || !source->legend;
	draft->reply.readings[draft->reply.n_readings++] = reading;
	draft->room_used++;
}

static void sum_sources(struct draft *draft, struct registry *registry, const Consumer__Sum *order)
{
	Consumer__Reading *totals = next_reading(draft, 0);

	draft->reply.sums[draft->reply.n_sums++] = totals;
	draft->room_used++;
	draft->sum = sum_new(order);
	registry_visit(registry, order->sources, order->n_sources, read_source, draft);
	if (!draft->sum)
		return;

	int err = sum_write(draft->sum, totals);

	if (err)
		reading_fail(totals, err);
	sum_free(TAKE(draft->sum));
}

static size_t count_readings(const Consumer__Read *request)
{
	size_t count = request->n_sources + request->n_sums;

	for (size_t i = 0; i < request->n_sums; i++)
		count += request->sums[i]->n_sources;
	return count;
}

struct packet *read_reply_new(struct registry *registry, uint64_t id, const Consumer__Read *request)
{
	size_t count = count_readings(request) + 1;
	AUTO_FREE Consumer__Reading *room = reallocarray(NULL, count, sizeof(*room));
	AUTO_FREE Consumer__Reading **readings = reallocarray(NULL, count, sizeof(void *));
	AUTO_FREE Consumer__Reading **sums = calloc(request->n_sums + 1, sizeof(void *));
	struct draft draft = { .reply = CONSUMER__REPLY__INIT, .room = room };

	if (!room || !readings || !sums)
		return NULL;
	draft.reply.id = id;
	draft.reply.readings = readings;
	draft.reply.sums = sums;
	for (size_t i = 0; i < request->n_legends; i++)
		registry_visit(registry, &request->legends[i]->source, 1, set_legend,
			       request->legends[i]);
	registry_visit(registry, request->sources, request->n_sources, read_source, &draft);
	for (size_t i = 0; i < request->n_sums; i++)
		sum_sources(&draft, registry, request->sums[i]);
	draft.reply.keys = draft.keys.keys;
	draft.reply.n_keys = draft.keys.count;
	read_reply_fit(&draft.reply, LIMIT_REPLY);
	/* Every reading has then given way, so none needs a key. */
	if (!fits(&draft.reply, LIMIT_REPLY))
		draft.reply.n_keys = 0;

	struct packet *packet = packet_new(&draft.reply.base);

	for (size_t i = 0; i < draft.room_used; i++)
		reading_clear(&room[i]);
	key_list_clear(&draft.keys);
	return packet;
}
