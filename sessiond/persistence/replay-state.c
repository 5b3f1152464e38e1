#include <errno.h>
#include <stdlib.h>

#include "proto/message.h"
#include "sessiond/model/trigger.h"
#include "sessiond/persistence/replay.h"

static int take_key(struct replay *replay, struct keys *keys, const Rpc__Key *wire)
{
	struct key_form form = {
		.text = arena_copy(&replay->arena, wire->text.data, wire->text.len),
		.kind = (enum key_kind)wire->kind,
		.name_length = wire->name_length,
		.series_length = wire->series_length,
		.lowest = wire->lowest,
		.highest = wire->highest,
	};

	if (!form.text)
		return -ENOMEM;
	if (wire->text.len > KEY_TEXT_MAX || strlen(form.text) != wire->text.len ||
	    (unsigned int)wire->kind > KEY_HISTOGRAM_COUNT ||
	    form.name_length > form.series_length || form.series_length > wire->text.len ||
	    keys_find(keys, form.text))
		return -EBADMSG;

	struct key *key = keys_restore(keys, &form);

	if (!key)
		return -ENOMEM;
	key->can_fall = wire->can_fall;
	return 0;
}

static int take_keys(struct replay *replay, struct keys *keys, const Journal__Channel *from)
{
	int err = from->first_key > keys->all.count ? -EBADMSG : 0;
	struct key *key;

	for (size_t i = keys->all.count - from->first_key; !err && i < from->n_keys; i++)
		err = take_key(replay, keys, from->keys[i]);
	for (size_t i = 0; !err && i < from->n_fixed_keys; i++)
		err = from->fixed_keys[i] < keys->all.count
			      ? keys_admit_fixed(
					keys, keys->all.items[from->fixed_keys[i]]->form.text, &key)
			      : -EBADMSG;
	return err;
}

static int take_values(struct channel *channel, const Journal__Channel *from)
{
	if (from->clear_count != channel->clear_count)
		array_for_each (key, &channel->keys.all)
			(*key)->shared = (struct value){ 0 };
	channel->clear_count = from->clear_count;
	for (size_t i = 0; i < DROP_REASON_COUNT; i++)
		channel->drops[i] = i < from->n_drops ? from->drops[i] : 0;
	for (size_t i = 0; i < from->n_shared; i++) {
		const Journal__SharedValue *value = from->shared[i];

		if (value->index >= channel->keys.all.count)
			return -EBADMSG;

		struct key *key = channel->keys.all.items[value->index];

		key->shared = (struct value){ value->value, value->overflow };
		key->can_fall = value->can_fall;
	}
	return 0;
}

/* Removing a channel writes nothing here, so one that is unknown is no fault. */
static int take_channel(struct replay *replay, const Journal__Channel *from)
{
	struct channel *channel = channel_find_id(replay->registry, from->id);

	if (!channel)
		return 0;

	int err = take_keys(replay, &channel->keys, from);

	if (!err)
		err = take_values(channel, from);
	if (err || !from->kernel)
		return err;
	if (channel->config.type != CHANNEL_KERNEL)
		return -EBADMSG;
	return replay_note(replay, channel->id, &from->kernel->base);
}

static int take_entry(struct replay *replay, const Journal__State *entry)
{
	int err = replay_can_follow(entry->last_id) ? 0 : -EBADMSG;

	if (!err && entry->last_id > replay->registry->last_id)
		replay->registry->last_id = entry->last_id;
	if (entry->triggers)
		replay->triggers = entry->triggers;
	for (size_t i = 0; !err && i < entry->n_programs; i++)
		err = replay_note(replay, entry->programs[i]->id, &entry->programs[i]->base);
	for (size_t i = 0; !err && i < entry->n_processes; i++)
		err = replay_note(replay, entry->processes[i]->id, &entry->processes[i]->base);
	for (size_t i = 0; !err && i < entry->n_groups; i++)
		err = replay_note(replay, entry->groups[i]->id, &entry->groups[i]->base);
	for (size_t i = 0; !err && i < entry->n_removed; i++)
		replay_remove(replay, entry->removed[i]);
	for (size_t i = 0; !err && i < entry->n_channels; i++)
		err = take_channel(replay, entry->channels[i]);
	return err;
}

static int compare_states(const void *a, const void *b)
{
	return COMPARE((*(Journal__TriggerState *const *)a)->id,
		       (*(Journal__TriggerState *const *)b)->id);
}

static const Journal__TriggerState *find_state(const struct replay *replay, uint64_t id)
{
	const Journal__Triggers *list = replay->triggers;
	Journal__TriggerState wanted = JOURNAL__TRIGGER_STATE__INIT;
	const Journal__TriggerState *like = &wanted;

	if (!list || !list->n_states)
		return NULL;
	wanted.id = id;

	Journal__TriggerState **found =
		bsearch(&like, list->states, list->n_states, sizeof(void *), compare_states);

	return found ? *found : NULL;
}

static void restore_triggers(const struct replay *replay)
{
	struct trigger *trigger;

	if (!replay->triggers || !replay->triggers->n_states)
		return;
	qsort(replay->triggers->states, replay->triggers->n_states, sizeof(void *), compare_states);
	cds_list_for_each_entry (trigger, &replay->registry->triggers, link) {
		const Journal__TriggerState *state = find_state(replay, trigger->id);

		if (!state)
			continue;
		trigger->firing_count = state->firing_count;
		trigger->crossed_in = state->crossed_in;
		trigger->condition.rule.from_exec &= state->awaits_exec;
		trigger->scope_started_at = state->scope_started_at;
	}
}

bool replay_is_stale(const struct replay *replay, const struct trigger *trigger)
{
	return trigger->condition.rule.scope_pid && !find_state(replay, trigger->id);
}

int replay_state(struct replay *replay, struct journal_reader *reader, const char *boot_id)
{
	const uint8_t *bytes;
	size_t size;
	int err = 0;

	/* Later entries build on earlier ones, so the first that makes no sense is the last. */
	while (!err && journal_reader_next(reader, &bytes, &size)) {
		const Journal__State *entry =
			wire_unpack(&replay->arena, &journal__state__descriptor, bytes, size);
		Journal__Run *run = entry && entry->run ? entry->run : replay->run;

		if (!entry || !run || !run->cpu_count || run->cpu_count > LIMIT_CPUS) {
			err = -EBADMSG;
		} else if (strcmp(run->boot_id, boot_id) != 0) {
			break;
		} else {
			replay->run = run;
			err = take_entry(replay, entry);
		}
	}
	restore_triggers(replay);
	return replay_note_damage(replay, err, NULL);
}
