#include "sessiond/persistence/replay.h"

#include <errno.h>

#include "base/scoped.h"
#include "proto/fd-bundle.h"
#include "proto/message.h"
#include "sessiond/messages/session.h"
#include "sessiond/messages/trigger.h"
#include "sessiond/model/gauge-mode.h"
#include "sessiond/model/gauge-overflow.h"
#include "sessiond/model/gauge.h"
#include "sessiond/model/group.h"
#include "sessiond/model/process.h"
#include "sessiond/model/sample.h"
#include "sessiond/model/shortfall.h"
#include "sessiond/persistence/entry.h"
#include "sessiond/persistence/kernel-source.h"

void replay_init(struct replay *replay, struct registry *registry)
{
	*replay = (struct replay){ .registry = registry, .by_id.compare = array_compare_uint64 };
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
	return index_find(&replay->by_id, &id);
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

int replay_note_damage(struct replay *replay, int err, const struct refusal *refusal)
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
	int err = session_restore(registry, owner_of(wire->owner_uid, wire->of_administrator),
				  wire->name, &session, refusal);

	if (err)
		return err;
	session->created_at = wire->created_at;
	session->started = object->started;
	session->provenance.connection = wire->transient ? LOST_CONNECTION : 0;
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
	channel->revision = object->revision;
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
	trigger->provenance.connection = wire->transient ? LOST_CONNECTION : 0;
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
	return replay_note_damage(replay, err, &refusal);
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
	return configuration_mark_saved(saved, objects->items, objects->count);
}

int replay_configuration(struct replay *replay, struct journal_reader *reader,
			 struct saved_configuration *saved)
{
	objects_t objects = { 0 };
	const uint8_t *bytes;
	size_t size;
	int err = 0;

	while (!err && journal_reader_next(reader, &bytes, &size))
		err = replay_note_damage(replay, take_entry(replay, bytes, size), NULL);
	if (!err)
		err = make_all(replay, &objects, saved);
	free(objects.items);
	return err;
}

static struct fd_bundle *find_bundle(struct replay *replay, uint64_t id, Consumer__Kind kind)
{
	struct fd_bundle *bundle = index_find(replay->bundles, &id);
	bool needs_one =
		kind == CONSUMER__KIND__KIND_SEGMENT || kind == CONSUMER__KIND__KIND_PROCESS;

	return bundle && bundle->kind == kind && (!needs_one || bundle->fd_count == 1) ? bundle
										       : NULL;
}

static void note_gap(struct replay *replay, struct channel *channel)
{
	if (channel->mark == replay->gap_mark)
		return;
	channel->mark = replay->gap_mark;
	channel_note_gap(channel);
	gauges_note_loss(channel);
	replay->gaps++;
}

static int restore_process(struct replay *replay, const Journal__Process *saved)
{
	const Journal__Program *image =
		replay_find(replay, saved->program_id, &journal__program__descriptor);
	struct fd_bundle *bundle = find_bundle(replay, saved->id, CONSUMER__KIND__KIND_PROCESS);
	struct program *program;
	struct process *process;

	if (!bundle) {
		replay->has_lost_process = true;
		return 0;
	}
	if (!image || (image->word_size != 32 && image->word_size != 64) ||
	    process_find(replay->registry, saved->pid, saved->token))
		return -EBADMSG;

	int err = program_get(replay->registry,
			      &(struct program){ .uid = image->uid,
						 .word_size = image->word_size,
						 .features = image->features,
						 .scopes = image->scopes,
						 .scope_count = image->n_scopes,
						 .description = image->sites.data,
						 .description_size = image->sites.len },
			      &program);

	if (err)
		return err;
	err = process_create(program, saved->pid, saved->token, &process);
	program_put(program);
	if (err)
		return err;
	process->id = saved->id;
	process->pidfd = take_fd(&bundle->fds[0]);
	process->has_one_user = saved->has_one_user;
	process->placed_at = saved->placed_at;
	process->frozen_at = saved->frozen_at;
	process_set_name(process, saved->name.data, saved->name.len);
	process->gauges.lacked_room = saved->lacked_gauge_room;
	process->gauges.is_known = saved->knows_gauges;
	for (size_t i = 0; i < saved->n_gauges; i++) {
		const Journal__GaugeFeed *feed = saved->gauges[i];

		if (!array_append(&process->gauges.list,
				  (struct gauge_feed){ feed->gauge, feed->sites, feed->is_apart,
						       feed->is_late }))
			return -ENOMEM;
	}
	return 0;
}

static struct process *find_process(const struct replay *replay, uint64_t id)
{
	const Journal__Process *saved = replay_find(replay, id, &journal__process__descriptor);
	struct process *process =
		saved ? process_find(replay->registry, saved->pid, saved->token) : NULL;

	return process && process->id == id ? process : NULL;
}

static int restore_group(struct replay *replay, const Journal__Group *saved)
{
	struct registry *registry = replay->registry;
	struct channel *channel = channel_find_id(registry, saved->channel_id);
	struct fd_bundle *bundle = find_bundle(replay, saved->id, CONSUMER__KIND__KIND_SEGMENT);
	uint64_t last_id = registry->last_id;
	AUTO_CELLS baseline = { 0 };
	struct group *group;

	if (!channel)
		return 0;
	if (channel->config.type != CHANNEL_USER ||
	    (saved->bits && saved->bits != 32 && saved->bits != 64))
		return -EBADMSG;
	if (!bundle && !(saved->is_tree && channel->config.per_pid)) {
		note_gap(replay, channel);
		if (saved->process_id)
			gauge_modes_await(channel, saved->owner_id);
		return 0;
	}

	int err = entry_restore_cells(saved->baseline, UINT32_MAX, &baseline);

	if (err)
		return err;
	registry_reuse_id(registry, saved->id);
	err = group_restore(channel, find_process(replay, saved->process_id), saved->owner_id,
			    saved->bits, saved->host_id, saved->is_tree, &group);
	registry_end_reuse(registry, last_id);
	if (err)
		return err;
	group->segment_fd = bundle ? take_fd(&bundle->fds[0]) : -1;
	group->has_two_areas = saved->has_two_areas;
	group->keeps_balance = saved->keeps_balance;
	group->tree = saved->tree;
	group->is_tree = saved->is_tree;
	group->master = saved->master;
	group->is_published = true;
	group->source.first_epoch = saved->first_epoch;
	group->published_slots = channel->keys.fixed.count;
	sample_set_baseline(&group->source, &baseline);
	/* What a tree's dead have left of its gauges outlasts both daemons. */
	replay->has_new_segments |= !bundle;
	err = bundle ? 0 : group_create_segment(group);
	if (!err)
		err = entry_restore_cells(saved->carried, channel->keys.all.count,
					  &group->source.carried);
	if (!err)
		gauge_overflow_restore(&group->source);
	return err;
}

static int restore_kernel(struct replay *replay, uint64_t channel_id, const Journal__Kernel *saved)
{
	struct channel *channel = channel_find_id(replay->registry, channel_id);
	int err = kernel_restore_values(channel, saved);

	for (size_t i = 0; !err && i < saved->n_sources; i++) {
		const Journal__KernelSource *source = saved->sources[i];

		if (find_bundle(replay, source->id, (Consumer__Kind)source->kind))
			err = kernel_restore_source(channel, source);
		else
			note_gap(replay, channel);
	}
	return err;
}

static int restore(struct replay *replay, const struct replayed *item)
{
	if (item->type == &journal__process__descriptor)
		return restore_process(replay, item->message);
	if (item->type == &journal__group__descriptor)
		return restore_group(replay, item->message);
	return restore_kernel(replay, item->id, item->message);
}

int replay_sources(struct replay *replay, const struct index *bundles)
{
	/* In this order, so that a group finds its process. */
	static const ProtobufCMessageDescriptor *const types[] = {
		&journal__process__descriptor,
		&journal__group__descriptor,
		&journal__kernel__descriptor,
	};
	const struct replayed *item;

	replay->bundles = bundles;
	replay->gap_mark = registry_next_id(replay->registry);
	for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
		cds_list_for_each_entry (item, &replay->all, link)
			if (item->type == types[i] &&
			    replay_note_damage(replay, restore(replay, item), NULL))
				return -ENOMEM;
	return 0;
}
