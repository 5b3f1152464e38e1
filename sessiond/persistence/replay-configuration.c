#include <errno.h>
#include <stdlib.h>

#include "base/scoped.h"
#include "proto/message.h"
#include "sessiond/messages/session.h"
#include "sessiond/messages/trigger.h"
#include "sessiond/persistence/replay.h"

typedef ARRAY(Journal__Object *) objects_t;

static int take_object(struct replay *replay, Journal__Object *object)
{
	Journal__Object *first = replay_find(replay, object->id, &journal__object__descriptor);

	if (object->body_case != JOURNAL__OBJECT__BODY__NOT_SET)
		return replay_note(replay, object->id, &object->base);
	if (!first)
		return -EBADMSG;
	first->rank = object->rank;
	first->origin = object->origin;
	first->started = object->started;
	return 0;
}

static int take_entry(struct replay *replay, const uint8_t *bytes, size_t size)
{
	Journal__Configuration *entry =
		wire_unpack(&replay->arena, &journal__configuration__descriptor, bytes, size);
	int err = entry ? 0 : -EBADMSG;

	for (size_t i = 0; !err && i < entry->n_objects; i++)
		err = take_object(replay, entry->objects[i]);
	for (size_t i = 0; !err && i < entry->n_removed; i++)
		replay_remove(replay, entry->removed[i]);
	return err;
}

static struct user owner_of(uid_t uid, bool is_administrator)
{
	return (struct user){ uid, is_administrator ? REALM_ADMINISTRATORS : uid };
}

static int set_origin(struct provenance *provenance, const char *origin)
{
	provenance->origin = *origin ? strdup(origin) : NULL;
	return *origin && !provenance->origin ? -ENOMEM : 0;
}

static int make_session(struct registry *registry, const Journal__Object *object,
			struct refusal *refusal)
{
	const Rpc__Session *wire = object->session;
	struct session *session;
	int err = session_create(registry, owner_of(wire->owner_uid, wire->of_administrator),
				 wire->name, &session, refusal);

	if (err)
		return err;
	session->created_at = wire->created_at;
	session->started = object->started;
	return set_origin(&session->provenance, object->origin);
}

static int make_channel(struct registry *registry, const Journal__Object *object,
			struct refusal *refusal)
{
	struct session *session = session_find_id(registry, object->session_id);
	struct channel_config config;
	struct channel *channel;
	int err = session ? wire_parse_channel(object->channel, &config, refusal) : -EBADMSG;

	if (!err)
		err = channel_create(session, object->channel->name, &config, &channel, refusal);
	if (err)
		return err;
	return set_origin(&channel->provenance, object->origin);
}

static int make_trigger(struct registry *registry, const Journal__Object *object,
			struct refusal *refusal)
{
	const Rpc__Trigger *wire = object->trigger;
	struct trigger *trigger;
	int err = wire_parse_trigger(wire, owner_of(wire->owner_uid, wire->of_administrator),
				     &trigger, refusal);

	if (err)
		return err;
	err = trigger_add(registry, trigger, refusal);
	if (!err)
		return set_origin(&trigger->provenance, object->origin);
	trigger_free(trigger);
	return err;
}

static int make(struct replay *replay, const Journal__Object *object)
{
	struct registry *registry = replay->registry;
	uint64_t last_id = registry->last_id;
	struct refusal refusal;
	int err;

	registry_reuse_id(registry, object->id);
	if (object->body_case == JOURNAL__OBJECT__BODY_SESSION)
		err = make_session(registry, object, &refusal);
	else if (object->body_case == JOURNAL__OBJECT__BODY_CHANNEL)
		err = make_channel(registry, object, &refusal);
	else
		err = make_trigger(registry, object, &refusal);
	registry_end_reuse(registry, last_id);
	return replay_excuse(replay, err, &refusal);
}

/* Sessions, channels and then triggers, each in their order. */
static int compare_places(const void *left, const void *right)
{
	const Journal__Object *a = *(Journal__Object *const *)left;
	const Journal__Object *b = *(Journal__Object *const *)right;

	return a->body_case != b->body_case ? COMPARE(a->body_case, b->body_case)
					    : COMPARE(a->rank, b->rank);
}

static int make_all(struct replay *replay, objects_t *objects, struct saved_configuration *saved)
{
	const struct replayed *item;

	cds_list_for_each_entry (item, &replay->all, link)
		if (item->message && !array_append(objects, (Journal__Object *)item->message))
			return -ENOMEM;
	array_sort(objects, compare_places);
	array_for_each (object, objects)
		if (make(replay, *object))
			return -ENOMEM;
	return configuration_recall(saved, objects->items, objects->count);
}

int replay_configuration(struct replay *replay, struct journal_reader *reader,
			 struct saved_configuration *saved)
{
	objects_t objects = { 0 };
	const uint8_t *bytes;
	size_t size;
	int err = 0;

	while (!err && journal_reader_next(reader, &bytes, &size))
		err = replay_excuse(replay, take_entry(replay, bytes, size), NULL);
	if (!err)
		err = make_all(replay, &objects, saved);
	free(objects.items);
	return err;
}
