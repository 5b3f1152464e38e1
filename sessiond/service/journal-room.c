#include "sessiond/service/journal-room.h"

#include <string.h>

#include "proto/bounds.h"
#include "sessiond/model/channel.h"
#include "sessiond/model/trigger.h"

/* Each is more than it takes in an entry, apart from any text. */
#define ID_BYTES 10
#define OBJECT_BYTES 128
#define CELL_BYTES 64
#define KEY_BYTES 128

/* A bucket brings its histogram's count and sum. */
#define KEYS_PER_FIELD_KEY 3

static uint64_t room_for_move(const struct provenance *provenance)
{
	return OBJECT_BYTES + (provenance->origin ? strlen(provenance->origin) : 0);
}

static uint64_t room_for_session(const struct session *session)
{
	const struct channel *channel;
	uint64_t size = room_for_move(&session->provenance);

	cds_list_for_each_entry (channel, &session->channels, link)
		size += ID_BYTES;
	return size;
}

/* It may remove or move whatever is there. */
static uint64_t room_for_apply(const struct registry *registry, const Rpc__Apply *apply)
{
	const struct session *session;
	const struct trigger *trigger;
	uint64_t size = 0;

	for (size_t i = 0; i < apply->n_items; i++) {
		uint32_t origin = apply->items[i]->origin;

		size += OBJECT_BYTES;
		if (origin < apply->n_origins)
			size += strnlen(apply->origins[origin], LIMIT_ORIGIN_LENGTH);
	}
	cds_list_for_each_entry (session, &registry->sessions, link)
		size += room_for_session(session);
	cds_list_for_each_entry (trigger, &registry->triggers, link)
		size += room_for_move(&trigger->provenance);
	return size;
}

uint64_t room_for_request(const struct registry *registry, const Rpc__Request *request,
			  const struct session *session)
{
	uint64_t size = rpc__request__get_packed_size(request) + OBJECT_BYTES + KEY_BYTES;

	if (request->body_case == RPC__REQUEST__BODY_APPLY)
		size += room_for_apply(registry, request->apply);
	return size + (session ? room_for_session(session) : 0);
}

uint64_t room_for_reading(const struct reading *reading)
{
	uint64_t size =
		OBJECT_BYTES +
		((uint64_t)reading->cells.count + reading->source->baseline.count) * CELL_BYTES;

	for (size_t i = 0; i < reading->key_count; i++)
		size += (reading->keys[i].kind == RECORD_BUCKET ? KEYS_PER_FIELD_KEY : 1) *
			(KEY_BYTES + strlen(reading->keys[i].text));
	return size;
}
