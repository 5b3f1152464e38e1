#include <errno.h>
#include <stdlib.h>

#include "proto/message.h"
#include "rules/metric-message.h"
#include "sessiond/model/trigger.h"
#include "sessiond/persistence/entry.h"
#include "sessiond/persistence/replay.h"

static int take_metric(struct replay *replay, struct metric_table *table,
		       const Journal__Metric *from)
{
	const Rpc__Metric *message = from->metric;
	struct metric details;

	if (!message || metric_message_fault(message) ||
	    (unsigned int)message->kind >= METRIC_KIND_COUNT || message->n_labels > LIMIT_LABELS ||
	    message->n_bounds > LIMIT_BUCKETS)
		return -EBADMSG;

	struct channel_metric *metric = metric_from_message(&details, message, &replay->arena)
						? NULL
						: metric_table_get(table, &details);

	if (!metric)
		return -ENOMEM;
	metric->is_declared = !message->has_unknown_bounds;
	return metric->index == from->index ? metric_table_set(table, metric, &details) : -EBADMSG;
}

static int take_schema(struct metric_table *table, const Journal__Schema *from)
{
	struct schema schema = { .id = from->id };

	if (from->metric >= table->metrics.count || from->label_types.len > LIMIT_LABELS)
		return -EBADMSG;
	schema.owner = table->metrics.items[from->metric];
	for (size_t i = 0; i < from->label_types.len; i++)
		schema.label_types[i] = from->label_types.data[i];
	return metric_table_find_schema(table, from->id) ? 0
							 : metric_table_add_schema(table, schema);
}

static int take_key(struct keys *keys, const Journal__Key *from)
{
	struct key_part part = { (enum series_part)from->part, from->lowest, from->highest };
	const char *values = from->label_values.len ? (const char *)from->label_values.data : "";
	struct key *key;

	if (from->metric >= keys->table.metrics.count)
		return -EBADMSG;

	const struct metric *metric = &keys->table.metrics.items[from->metric]->metric;
	size_t size = from->label_values.len;
	int err = label_values_measure(metric->label_count, values, size) == size
			  ? keys_restore(keys, metric, values, part, &key)
			  : -EBADMSG;

	if (!err && from->has_fallen)
		key_note_fall(key);
	return err;
}

/* From version 1. Its actions declare the rest of its metric when they are next planned. */
static int take_spelled_key(struct replay *replay, struct keys *keys, const Rpc__Key *from)
{
	struct parsed_key parsed;
	struct key *key;
	int err = key_message_fault(from) ? -EBADMSG
					  : key_message_parse(&parsed, from, &replay->arena);

	if (!err)
		err = keys_restore(keys, &parsed.metric, parsed.values,
				   (struct key_part){ (enum series_part)from->kind, from->lowest,
						      from->highest },
				   &key);
	if (!err && from->can_fall)
		key_note_fall(key);
	return err;
}

static int take_keys(struct replay *replay, struct keys *keys, const Journal__Channel *from)
{
	int err = from->first_key > keys->all.count ? -EBADMSG : 0;
	size_t known = keys->all.count - from->first_key;
	struct key *key;

	for (size_t i = 0; !err && i < from->n_metrics; i++)
		err = take_metric(replay, &keys->table, from->metrics[i]);
	for (size_t i = 0; !err && i < from->n_schemas; i++)
		err = take_schema(&keys->table, from->schemas[i]);
	for (size_t i = known; !err && i < from->n_keys; i++)
		err = take_key(keys, from->keys[i]);
	for (size_t i = known; !err && i < from->n_spelled_keys; i++)
		err = take_spelled_key(replay, keys, from->spelled_keys[i]);
	for (size_t i = 0; !err && i < from->n_fixed_keys; i++)
		err = from->fixed_keys[i] < keys->all.count
			      ? keys_admit_fixed(keys, keys->all.items[from->fixed_keys[i]]->text,
						 &key)
			      : -EBADMSG;
	return err;
}

static int take_values(struct channel *channel, const Journal__Channel *from)
{
	if (from->clear_count != channel->clear_count)
		array_for_each (key, &channel->keys.all) {
			(*key)->shared = (struct value){ 0 };
			cells_clear(&(*key)->shared_details);
		}
	channel->clear_count = from->clear_count;
	for (size_t i = 0; i < DROP_REASON_COUNT; i++)
		channel->drops[i] = i < from->n_drops ? from->drops[i] : 0;
	for (size_t i = 0; i < from->n_shared; i++) {
		const Journal__SharedValue *value = from->shared[i];

		if (value->index >= channel->keys.all.count)
			return -EBADMSG;

		struct key *key = channel->keys.all.items[value->index];

		key->shared = (struct value){ value->value, value->overflow };
		if (value->has_fallen)
			key_note_fall(key);

		int err = entry_restore_cells(value->details, 1, &key->shared_details);

		if (err)
			return err;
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
