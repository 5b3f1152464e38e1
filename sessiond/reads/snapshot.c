#include "sessiond/reads/snapshot.h"

#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "proto/message.h"
#include "sessiond/messages/session.h"
#include "sessiond/model/group.h"
#include "sessiond/model/key-times.h"
#include "sessiond/model/registry.h"
#include "sessiond/model/totals.h"

static int fill_quality(Rpc__Key *wire, struct arena *arena, const struct key *key)
{
	wire->time_enabled = key->times.enabled;
	wire->time_running = key->times.running;
	if (!key->note && !key_is_multiplexed(key))
		return 0;
	wire->quality = key_has_run(key) ? RPC__KEY_QUALITY__KEY_QUALITY_PARTIAL
					 : RPC__KEY_QUALITY__KEY_QUALITY_NOT_COUNTED;
	wire->note = key->note;
	if (key_is_multiplexed(key)) {
		AUTO_FREE char *note = key_describe_times(key);

		wire->note = note ? arena_copy(arena, note, strlen(note)) : NULL;
		wire->estimate = key->times.estimate;
	}
	return wire->note ? 0 : -ENOMEM;
}

/* Leaves out the metrics that have no series yet. */
static int fill_series(Rpc__ChannelValues *wire, struct arena *arena,
		       const struct metric_table *table)
{
	uint32_t *positions = arena_new(arena, uint32_t, table->metrics.count);
	size_t size = 0;

	array_for_each (series, &table->series)
		size += label_values_size(&(*series)->owner->metric, (*series)->values);
	wire->metrics = wire_new_list(arena, &rpc__metric__descriptor, table->metrics.count);
	wire->series_metrics = arena_new(arena, uint32_t, table->series.count);
	wire->label_values.data = arena_new(arena, uint8_t, size);
	if (!positions || !wire->metrics || !wire->series_metrics || !wire->label_values.data)
		return -ENOMEM;
	array_for_each (metric, &table->metrics) {
		positions[(*metric)->index] = wire->n_metrics;
		if ((*metric)->series_count)
			wire_metric(wire->metrics[wire->n_metrics++], *metric);
	}
	array_for_each (each, &table->series) {
		const struct series *series = *each;

		size = label_values_size(&series->owner->metric, series->values);
		memcpy(wire->label_values.data + wire->label_values.len, series->values, size);
		wire->label_values.len += size;
		wire->series_metrics[wire->n_series_metrics++] = positions[series->owner->index];
	}
	return 0;
}

static int fill_keys(Rpc__ChannelValues *wire, struct arena *arena, const struct keys *keys)
{
	wire->keys = wire_new_list(arena, &rpc__key__descriptor, keys->all.count);
	if (!wire->keys)
		return -ENOMEM;
	array_for_each (each, &keys->all) {
		const struct key *key = *each;
		Rpc__Key *to = wire->keys[wire->n_keys++];

		to->series = key->series->index;
		to->kind = (Rpc__KeyKind)key->part.type;
		to->lowest = key->part.lowest;
		to->highest = key->part.highest;
		to->can_fall = key->has_fallen || metric_kinds[key_metric(key)->kind].can_fall;
		to->text = wire_bytes(key->text);
		to->name_length = strlen(key_metric(key)->name);
		to->series_length = key->series_length;
		if (fill_quality(to, arena, key))
			return -ENOMEM;
	}
	return fill_series(wire, arena, &keys->table);
}

static int fill_drops(Rpc__ChannelValues *wire, struct arena *arena, const uint64_t *drops)
{
	wire->drops = wire_new_list(arena, &rpc__drop__descriptor, DROP_REASON_COUNT);
	if (!wire->drops)
		return -ENOMEM;
	for (unsigned int reason = 0; reason < DROP_REASON_COUNT; reason++) {
		if (!drops[reason])
			continue;
		wire->drops[wire->n_drops]->reason = reason;
		wire->drops[wire->n_drops++]->count = drops[reason];
	}
	return 0;
}

static int make_room(Rpc__Group *group, struct arena *arena, size_t count)
{
	group->key_indices = arena_new(arena, uint32_t, count);
	group->cpus = arena_new(arena, uint32_t, count);
	group->values = arena_new(arena, int64_t, count);
	group->overflows = arena_new(arena, uint32_t, count);
	return group->key_indices && group->cpus && group->values && group->overflows ? 0 : -ENOMEM;
}

static void append_value(Rpc__Group *group, uint32_t key_index, uint32_t cpu, struct value value)
{
	if (!value.number && !value.overflow)
		return;
	if (value.overflow)
		group->overflows[group->n_overflows++] = group->n_values;
	group->key_indices[group->n_key_indices++] = key_index;
	group->cpus[group->n_cpus++] = cpu;
	group->values[group->n_values++] = value.number;
}

static uint64_t id_of(const struct channel *channel, const struct group_sample *sample)
{
	return sample->group ? sample->group->source.id : channel->own_group_id;
}

static int fill_group(Rpc__Group *wire, struct arena *arena, const struct channel *channel,
		      const struct group_sample *sample, bool omit_values)
{
	wire->id = id_of(channel, sample);
	wire->type = RPC__GROUP_TYPE__GROUP_TYPE_KERNEL_GLOBAL;
	wire->value_type = wire_value_type(sample->bits);
	wire->cpu_count = channel->session->registry->cpu_count;
	if (sample->group) {
		wire->type = channel->config.per_pid ? RPC__GROUP_TYPE__GROUP_TYPE_USER_PER_PROCESS
						     : RPC__GROUP_TYPE__GROUP_TYPE_USER_PER_USER;
		wire->owner_id = sample->group->owner_id;
		wire->owner_name = wire_bytes(sample->group->owner_name);
	}
	if (omit_values)
		return 0;
	if (make_room(wire, arena, sample->values.count))
		return -ENOMEM;
	array_for_each (cell, &sample->values)
		append_value(wire, cell->index, cell->cpu, cell_narrow(cell, sample->bits));
	return 0;
}

static int fill_shared_group(Rpc__Group *wire, struct arena *arena, const struct channel *channel,
			     bool omit_values)
{
	wire->id = channel->own_group_id;
	wire->type = RPC__GROUP_TYPE__GROUP_TYPE_SHARED;
	wire->value_type = wire_value_type(DAEMON_WORD_SIZE);
	if (omit_values)
		return 0;
	if (make_room(wire, arena, channel->keys.all.count))
		return -ENOMEM;
	array_for_each (key, &channel->keys.all)
		append_value(wire, (*key)->index, 0,
			     value_narrow((*key)->shared, DAEMON_WORD_SIZE));
	return 0;
}

static int fill_total_group(Rpc__Group *wire, struct arena *arena, const struct sample *sample)
{
	size_t key_count = sample->channel->keys.all.count;
	AUTO_FREE struct value *totals = totals_of_sample(sample);

	wire->id = sample->channel->id;
	wire->type = RPC__GROUP_TYPE__GROUP_TYPE_TOTAL;
	wire->value_type = wire_value_type(64);
	if (!totals || make_room(wire, arena, key_count))
		return -ENOMEM;
	for (size_t i = 0; i < key_count; i++)
		append_value(wire, i, 0, totals[i]);
	return 0;
}

static int fill_channel(Rpc__ChannelValues *wire, struct arena *arena, const struct sample *sample,
			const struct snapshot_options *options)
{
	const struct channel *channel = sample->channel;
	uint64_t only = options->group_id;

	wire->channel_id = channel->id;
	wire->clear_count = channel->clear_count;
	wire->key_count = channel->keys.all.count;
	wire->groups = wire_new_list(arena, &rpc__group__descriptor, sample->groups.count + 1);
	if (!wire->groups || (!options->omit_keys && fill_keys(wire, arena, &channel->keys)) ||
	    (!only && fill_drops(wire, arena, sample->drops)))
		return -ENOMEM;
	if (options->totals)
		return fill_total_group(wire->groups[wire->n_groups++], arena, sample);
	array_for_each (group, &sample->groups)
		if ((!only || only == id_of(channel, group)) &&
		    fill_group(wire->groups[wire->n_groups++], arena, channel, group,
			       options->omit_values))
			return -ENOMEM;
	if (channel->config.type == CHANNEL_USER && (!only || only == channel->own_group_id))
		return fill_shared_group(wire->groups[wire->n_groups++], arena, channel,
					 options->omit_values);
	return 0;
}

Rpc__Snapshot *wire_snapshot(struct arena *arena, const struct session *session,
			     const struct sample *samples, size_t count,
			     const struct snapshot_options *options)
{
	Rpc__Snapshot *snapshot = wire_new(arena, &rpc__snapshot__descriptor);

	if (!snapshot)
		return NULL;
	snapshot->taken_at = wall_clock_now();
	snapshot->session = wire_new(arena, &rpc__session__descriptor);
	snapshot->channels = wire_new_list(arena, &rpc__channel_values__descriptor, count);
	if (!snapshot->session || !snapshot->channels ||
	    wire_session(snapshot->session, arena, session))
		return NULL;
	for (size_t i = 0; i < count; i++)
		if (fill_channel(snapshot->channels[snapshot->n_channels++], arena, &samples[i],
				 options))
			return NULL;
	return snapshot;
}
