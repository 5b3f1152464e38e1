#include "sessiond/persistence/save-state.h"

#include <errno.h>

#include "base/scoped.h"
#include "proto/message.h"
#include "sessiond/messages/session.h"
#include "sessiond/model/group.h"
#include "sessiond/model/trigger.h"
#include "sessiond/persistence/entry.h"
#include "sessiond/persistence/kernel-source.h"

struct saving {
	struct saved_state *saved;
	struct registry *registry;
	bool whole;
	struct arena *arena;
	Journal__State *entry;
};

static bool is_same(ProtobufCBinaryData bytes, const uint8_t *old, size_t old_size)
{
	return bytes.len == old_size && (!old_size || memcmp(bytes.data, old, old_size) == 0);
}

static int save_program(const struct saving *saving, const struct program *program)
{
	Journal__Program *to =
		entry_add(saving->arena, saving->entry, programs, &journal__program__descriptor);

	if (!to)
		return -ENOMEM;
	to->id = program->journal_id;
	to->uid = program->uid;
	to->word_size = program->word_size;
	to->features = program->features;
	to->scopes = (uint64_t *)program->scopes;
	to->n_scopes = program->scope_count;
	to->sites =
		(ProtobufCBinaryData){ program->description_size, (uint8_t *)program->description };
	return 0;
}

/* Whether it has needed a new ID, under which it has to be saved. */
static bool name_program(const struct saved_state *saved, struct program *program)
{
	if (program->journal_id > saved->last_id_at_rewrite)
		return false;
	program->journal_id = registry_next_id(program->registry);
	return true;
}

void state_name_programs(struct saved_state *saved, struct registry *registry)
{
	struct process *process;

	saved->last_id_at_rewrite = registry->last_id;
	cds_list_for_each_entry (process, &registry->processes, link)
		name_program(saved, process->program);
}

static int save_process(const struct saving *saving, const struct process *process)
{
	Journal__Process *to =
		entry_add(saving->arena, saving->entry, processes, &journal__process__descriptor);

	if (!to || (name_program(saving->saved, process->program) &&
		    save_program(saving, process->program)))
		return -ENOMEM;
	to->id = process->id;
	to->program_id = process->program->journal_id;
	to->pid = process->pid;
	to->token = process->token;
	to->has_one_user = process->has_one_user;
	to->name = wire_bytes(process->name);
	to->placed_at = process->placed_at;
	to->frozen_at = process->frozen_at;
	to->lacked_gauge_room = process->gauges.lacked_room;
	to->knows_gauges = process->gauges.is_known;
	array_for_each (feed, &process->gauges.list) {
		Journal__GaugeFeed *wire =
			entry_add(saving->arena, to, gauges, &journal__gauge_feed__descriptor);

		if (!wire)
			return -ENOMEM;
		wire->gauge = feed->gauge;
		wire->sites = feed->sites;
		wire->is_apart = feed->is_apart;
		wire->is_late = feed->is_late;
	}
	return 0;
}

/* One that no application has is empty, and losing it is no gap. */
static int save_group(const struct saving *saving, struct source *source)
{
	const struct group *group = group_of(source);

	if (!group->is_published)
		return 0;

	Journal__Group *to =
		entry_add(saving->arena, saving->entry, groups, &journal__group__descriptor);

	if (!to)
		return -ENOMEM;
	to->id = source->id;
	to->channel_id = source->channel->id;
	to->process_id = group->process_id;
	to->owner_id = group->owner_id;
	to->bits = group->bits;
	to->host_id = group->host_id;
	to->tree = group->tree;
	to->is_tree = group->is_tree;
	to->master = group->master;
	to->keeps_balance = group->keeps_balance;
	to->first_epoch = source->first_epoch;
	to->has_two_areas = group->has_two_areas;
	source->has_changed = false;
	return entry_save_cells(saving->arena, &source->baseline, &to->baseline)
		       ?: entry_save_cells(saving->arena, &source->carried, &to->carried);
}

static int save_metric(struct arena *arena, const struct channel_metric *metric,
		       Journal__Channel *channel)
{
	Journal__Metric *to = entry_add(arena, channel, metrics, &journal__metric__descriptor);

	if (!to)
		return -ENOMEM;
	to->id = metric->id;
	to->is_declared = metric->is_declared;
	to->trigger_id = metric->declarer.trigger_id;
	to->action_index = metric->declarer.action;
	to->expire_after = metric->metric.expire_after;
	to->has_missed = metric->gauge.has_missed;
	to->has_dropped_work = metric->gauge.has_dropped_work;
	to->has_had_debt = metric->gauge.has_had_debt;
	to->stopped_trigger = metric->gauge.stopped_trigger;
	to->counted_since = metric->gauge.counted_since;
	to->rules = arena_new(arena, uint64_t, metric->gauge.rules.count);
	if (!to->rules)
		return -ENOMEM;
	array_for_each (rule, &metric->gauge.rules)
		to->rules[to->n_rules++] = rule->digest;
	to->starts_afresh = metric->starts_afresh;
	to->had_sums = metric->starts_afresh && metric->had_sums;
	to->metric = wire_new(arena, &rpc__metric__descriptor);
	return to->metric ? wire_metric(to->metric, arena, metric) : -ENOMEM;
}

static int save_schema(struct arena *arena, struct schema *schema, Journal__Channel *channel)
{
	Journal__Schema *to = entry_add(arena, channel, schemas, &journal__schema__descriptor);

	if (!to)
		return -ENOMEM;
	to->id = schema->id;
	to->metric = schema->owner->id;
	to->form = schema->form;
	if (schema->unit)
		to->unit = (char *)schema->unit->name;
	to->label_types =
		(ProtobufCBinaryData){ schema->owner->metric.label_count, schema->label_types };
	to->label_decodings =
		(ProtobufCBinaryData){ schema->owner->metric.label_count, schema->label_decodings };
	return 0;
}

static int save_metrics(struct arena *arena, const struct channel *channel, Journal__Channel *to)
{
	const struct metric_table *table = &channel->keys.table;
	struct journalled_channel *saved = channel->journalled;
	size_t first = table->metrics.count;

	while (first && (saved->metrics_version != table->version ||
			 table->metrics.items[first - 1]->id >= saved->next_metric_id))
		first--;
	for (size_t i = first; i < table->metrics.count; i++) {
		const struct channel_metric *metric = table->metrics.items[i];

		if ((metric->id >= saved->next_metric_id ||
		     metric->changed_in > saved->metrics_version) &&
		    save_metric(arena, metric, to))
			return -ENOMEM;
	}
	for (first = table->schemas.count;
	     first && table->schemas.items[first - 1]->added_in > saved->metrics_version;)
		first--;
	for (size_t i = first; i < table->schemas.count; i++)
		if (save_schema(arena, table->schemas.items[i], to))
			return -ENOMEM;
	saved->next_metric_id = table->next_id;
	saved->metrics_version = table->version;
	return 0;
}

/* A copy, since the changes are forgotten before the entry is written. */
#define save_ids(arena, to, changes, name)                                         \
	((to)->n_##name = (changes)->name.count,                                   \
	 !(to)->n_##name || ((to)->name = arena_copy(arena, (changes)->name.items, \
						     (to)->n_##name * sizeof(uint64_t))))

static bool save_removals(struct arena *arena, const struct channel_changes *changes,
			  Journal__Channel *to)
{
	return save_ids(arena, to, changes, removed_keys) &&
	       save_ids(arena, to, changes, removed_metrics) &&
	       save_ids(arena, to, changes, removed_schemas);
}

static int save_keys(struct arena *arena, const struct channel *channel, Journal__Channel *to)
{
	const struct keys *keys = &channel->keys;
	struct journalled_channel *saved = channel->journalled;

	to->first_key_id = saved->next_key_id;
	for (size_t i = keys_find_id(keys, saved->next_key_id); i < keys->all.count; i++) {
		const struct key *key = keys->all.items[i];
		Journal__Key *wire = entry_add(arena, to, keys, &journal__key__descriptor);

		if (!wire)
			return -ENOMEM;
		wire->skipped_ids = key->id - saved->next_key_id;
		saved->next_key_id = key->id + 1;
		wire->metric = key->series->owner->id;
		wire->label_values.data = (uint8_t *)key->series->values;
		wire->label_values.len = label_values_size(key_metric(key), key->series->values);
		wire->is_overflow = key->series->is_overflow;
		wire->spells_labels = key->series->spells_labels;
		wire->part = (Rpc__KeyKind)key->part.type;
		wire->lowest = key->part.lowest;
		wire->highest = key->part.highest;
		wire->has_real_bounds = key->part.has_real_bounds;
		wire->above = key->part.above;
		wire->up_to = key->part.up_to;
		wire->has_fallen = key->has_fallen;
	}
	to->next_key = saved->next_key_id = keys->next_id;
	to->fixed_keys = arena_new(arena, uint32_t, keys->fixed.count - saved->slot_count);
	if (!to->fixed_keys)
		return -ENOMEM;
	while (saved->slot_count < keys->fixed.count)
		to->fixed_keys[to->n_fixed_keys++] = keys->fixed.items[saved->slot_count++]->index;
	return 0;
}

static int save_value(struct arena *arena, const struct key *key, Journal__Channel *to)
{
	Journal__SharedValue *value =
		entry_add(arena, to, shared, &journal__shared_value__descriptor);

	if (!value)
		return -ENOMEM;
	value->index = key->index;
	value->value = key->shared.number;
	value->overflow = key->shared.overflow;
	value->has_fallen = key->has_fallen;
	value->is_torn = key->series->is_torn;
	return entry_save_cells(arena, &key->shared_details, &value->details);
}

/* If the reader starts @from_zero, it need not be told of those that are. */
static int save_shared(struct arena *arena, struct channel *channel, bool from_zero,
		       Journal__Channel *to)
{
	struct channel_changes *changes = &channel->changes;

	if (from_zero || changes->all_shared) {
		for (size_t i = 0; i < channel->keys.all.count; i++) {
			const struct key *key = keys_in_turn(&channel->keys, i);

			if ((!from_zero || key->shared.number || key->shared.overflow ||
			     key->shared_details.count || key->series->is_torn) &&
			    save_value(arena, key, to))
				return -ENOMEM;
		}
		return 0;
	}
	array_sort(&changes->shared, array_compare_uint32);
	array_for_each (index, &changes->shared)
		if ((index == changes->shared.items || index[-1] != *index) &&
		    save_value(arena, channel->keys.all.items[*index], to))
			return -ENOMEM;
	return 0;
}

static int save_kernel(struct arena *arena, struct channel *channel, Journal__Channel *to)
{
	struct journalled_channel *saved = channel->journalled;
	Journal__Kernel *kernel = wire_new(arena, &journal__kernel__descriptor);
	ProtobufCBinaryData bytes;

	if (!kernel || kernel_save(arena, channel, kernel) ||
	    entry_pack(arena, &kernel->base, &bytes))
		return -ENOMEM;
	if (is_same(bytes, saved->kernel, saved->kernel_size))
		return 0;
	saved = realloc(saved, sizeof(*saved) + bytes.len);
	if (!saved)
		return -ENOMEM;
	channel->journalled = saved;
	saved->kernel_size = bytes.len;
	memcpy(saved->kernel, bytes.data, bytes.len);
	to->kernel = kernel;
	return 0;
}

static int save_sources(const struct saving *saving, struct channel *channel,
			bool has_new_baselines, Journal__Channel *to)
{
	struct source *source;

	if (channel->config.type == CHANNEL_KERNEL)
		return save_kernel(saving->arena, channel, to);
	if (has_new_baselines || channel->changes.has_changed_sources)
		cds_list_for_each_entry (source, &channel->sources, link)
			if ((has_new_baselines || source->has_changed) &&
			    save_group(saving, source))
				return -ENOMEM;
	return 0;
}

static int save_channel(const struct saving *saving, struct channel *channel)
{
	if (saving->whole)
		free(TAKE(channel->journalled));
	if (!channel->journalled)
		channel->journalled = calloc(1, sizeof(*channel->journalled));

	Journal__Channel *to =
		entry_add(saving->arena, saving->entry, channels, &journal__channel__descriptor);

	if (!to || !channel->journalled)
		return -ENOMEM;

	bool from_zero = saving->whole || channel->journalled->clear_count != channel->clear_count;

	if ((!saving->whole && !save_removals(saving->arena, &channel->changes, to)) ||
	    save_metrics(saving->arena, channel, to) || save_keys(saving->arena, channel, to) ||
	    save_shared(saving->arena, channel, from_zero, to) ||
	    save_sources(saving, channel, from_zero, to) ||
	    ((saving->whole || channel->changes.has_new_backlog) &&
	     entry_save_cells(saving->arena, &channel->backlog, &to->backlog)))
		return -ENOMEM;

	struct journalled_channel *saved = channel->journalled;
	uint64_t drops[DROP_REASON_COUNT];

	saving->saved->replayed_keys += to->n_removed_keys ? channel->keys.all.count : 0;
	memcpy(drops, channel->drops, sizeof(drops));
	drops[DROP_DAEMON_GAP] += channel->unsent_resets;
	if (!from_zero && !to->n_metrics && !to->n_schemas && !to->n_keys && !to->n_fixed_keys &&
	    !to->n_shared && !to->kernel && !to->n_removed_keys && !to->n_removed_metrics &&
	    !to->n_removed_schemas && !to->backlog &&
	    memcmp(saved->drops, drops, sizeof(drops)) == 0)
		saving->entry->n_channels--;
	to->id = channel->id;
	to->backlog_count = channel->backlog.count;
	to->absentees = channel->absentees.items;
	to->n_absentees = channel->absentees.count;
	to->clear_count = saved->clear_count = channel->clear_count;
	to->drops = memcpy(saved->drops, drops, sizeof(drops));
	for (to->n_drops = DROP_REASON_COUNT; to->n_drops && !to->drops[to->n_drops - 1];)
		to->n_drops--;
	return 0;
}

static int save_trigger(struct arena *arena, struct trigger *trigger, Journal__Triggers *list)
{
	const struct rule *rule = &trigger->condition.rule;

	if (!trigger_has_kernel_rule(trigger) && !rule->scope_pid && !trigger->firing_count &&
	    !trigger->crossed_in)
		return 0;

	Journal__TriggerState *to =
		entry_add(arena, list, states, &journal__trigger_state__descriptor);

	if (!to)
		return -ENOMEM;
	to->id = trigger->id;
	to->firing_count = trigger->firing_count;
	to->crossed_in = trigger->crossed_in;
	to->awaits_exec = rule->from_exec;
	to->scope_started_at = trigger->scope_started_at;
	return trigger_has_kernel_rule(trigger)
		       ? following_save(arena, &trigger->following, &to->following)
		       : 0;
}

static int save_triggers(const struct saving *saving)
{
	Journal__Triggers *list = wire_new(saving->arena, &journal__triggers__descriptor);
	struct saved_state *saved = saving->saved;
	struct trigger *trigger;
	ProtobufCBinaryData bytes;

	if (!list)
		return -ENOMEM;
	cds_list_for_each_entry (trigger, &saving->registry->triggers, link)
		if (save_trigger(saving->arena, trigger, list))
			return -ENOMEM;
	if (entry_pack(saving->arena, &list->base, &bytes))
		return -ENOMEM;
	if (!saving->whole && is_same(bytes, saved->triggers, saved->triggers_size))
		return 0;

	uint8_t *copy = realloc(saved->triggers, bytes.len + 1);

	if (!copy)
		return -ENOMEM;
	saved->triggers = memcpy(copy, bytes.data, bytes.len);
	saved->triggers_size = bytes.len;
	saving->entry->triggers = list;
	return 0;
}

static int save_everything(const struct saving *saving)
{
	struct registry *registry = saving->registry;
	struct program *program;
	struct process *process;
	struct session *session;
	struct channel *channel;

	if (!saving->saved->has_named_programs)
		state_name_programs(saving->saved, registry);
	cds_list_for_each_entry (program, &registry->programs, link)
		if (program->journal_id > saving->saved->last_id_at_rewrite &&
		    save_program(saving, program))
			return -ENOMEM;
	cds_list_for_each_entry (process, &registry->processes, link)
		if (save_process(saving, process))
			return -ENOMEM;
	cds_list_for_each_entry (session, &registry->sessions, link)
		cds_list_for_each_entry (channel, &session->channels, link)
			if (save_channel(saving, channel))
				return -ENOMEM;
	return 0;
}

static int save_changes(const struct saving *saving)
{
	const struct saved_state *saved = saving->saved;
	struct channel *channel;

	if (saved->process && save_process(saving, saved->process))
		return -ENOMEM;
	array_for_each (id, &saved->groups) {
		struct source *source = registry_find_source(saving->registry, *id);

		if (source && save_group(saving, source))
			return -ENOMEM;
	}
	cds_list_for_each_entry (channel, &saving->registry->changed_channels, changes.link)
		if (save_channel(saving, channel))
			return -ENOMEM;
	saving->entry->n_removed = saved->removed.count;
	saving->entry->removed = saved->removed.items;
	return 0;
}

bool state_has_changed(const struct saved_state *saved, const struct registry *registry)
{
	return saved->run_changed || saved->process || saved->groups.count ||
	       saved->removed.count > saved->deferred_removals || registry->triggers_changed ||
	       registry->changed_channels.next != &registry->changed_channels;
}

int state_save(struct saved_state *saved, struct registry *registry, bool whole,
	       struct arena *arena, Journal__State *entry)
{
	struct saving saving = { saved, registry, whole, arena, entry };

	journal__state__init(entry);

	int err = whole ? save_everything(&saving) : save_changes(&saving);

	if (!err && (whole || registry->triggers_changed))
		err = save_triggers(&saving);
	if (whole || saved->run_changed)
		entry->run = &saved->run;
	entry->last_id = registry->last_id;
	state_forget_changes(saved, registry);
	return err;
}

bool state_entry_is_empty(const Journal__State *entry)
{
	return !entry->run && !entry->n_processes && !entry->n_groups && !entry->n_removed &&
	       !entry->n_channels && !entry->triggers;
}

void state_forget_changes(struct saved_state *saved, struct registry *registry)
{
	struct channel *channel;
	struct channel *next;

	cds_list_for_each_entry_safe (channel, next, &registry->changed_channels, changes.link)
		channel_forget_changes(channel);
	registry->triggers_changed = false;
	saved->run_changed = false;
	saved->process = NULL;
	saved->groups.count = 0;
	saved->removed.count = 0;
	saved->deferred_removals = 0;
}

void state_destroy(struct saved_state *saved)
{
	free(saved->groups.items);
	free(saved->removed.items);
	free(saved->triggers);
}
