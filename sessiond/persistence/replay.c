#include "sessiond/persistence/replay.h"

#include <errno.h>
#include <string.h>

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(((const struct replayed *)a)->id, ((const struct replayed *)b)->id);
}

void replay_init(struct replay *replay, struct registry *registry)
{
	*replay = (struct replay){ .registry = registry, .by_id.compare = compare_ids };
	CDS_INIT_LIST_HEAD(&replay->all);
}

void replay_destroy(struct replay *replay)
{
	index_clear(&replay->by_id);
	arena_release(&replay->arena);
	replay_init(replay, replay->registry);
}

static struct replayed *find(const struct replay *replay, uint64_t id)
{
	return index_find(&replay->by_id, &(struct replayed){ .id = id });
}

/* IDs follow the clock, and so does this bound: those after an ID that passes it pass it too. */
bool replay_can_follow(uint64_t id)
{
	return id <= wall_clock_now() / 1000 + (UINT64_C(1) << 62);
}

int replay_note(struct replay *replay, uint64_t id, ProtobufCMessage *message)
{
	struct replayed *item = find(replay, id);

	if (!id || !replay_can_follow(id))
		return -EBADMSG;
	if (!item) {
		item = arena_new(&replay->arena, struct replayed, 1);
		if (!item)
			return -ENOMEM;
		item->id = id;
		if (!index_add(&replay->by_id, item))
			return -ENOMEM;
		cds_list_add_tail(&item->link, &replay->all);
	}
	item->type = message->descriptor;
	item->message = message;
	if (replay->registry->last_id < id)
		replay->registry->last_id = id;
	return 0;
}

void replay_remove(struct replay *replay, uint64_t id)
{
	struct replayed *item = find(replay, id);

	if (item) {
		item->type = NULL;
		item->message = NULL;
	}
}

void *replay_find(const struct replay *replay, uint64_t id, const ProtobufCMessageDescriptor *type)
{
	const struct replayed *item = find(replay, id);

	return item && item->type == type ? item->message : NULL;
}

int replay_excuse(struct replay *replay, int err, const struct refusal *refusal)
{
	if (!err || err == -ENOMEM)
		return err;
	if (!replay->is_damaged)
		refusal_set(&replay->damage, REFUSAL_MALFORMED, "%s",
			    err == REFUSED && refusal ? refusal->message
						      : "an entry makes no sense");
	replay->is_damaged = true;
	return 0;
}
