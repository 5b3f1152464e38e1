#include "libctl/control/map/verify.h"

#include <math.h>
#include <string.h>

#include "proto/cells.h"
#include "proto/control.pb-c.h"
#include "proto/fixed-limits.h"
#include "proto/message.h"
#include "rules/metric-message.h"

static const char *verify_entries(const Rpc__Group *group, uint32_t key_count)
{
	if (group->n_key_indices != group->n_values || group->n_cpus != group->n_values)
		return "the arrays of a group differ in length";
	for (size_t i = 0; i < group->n_values; i++) {
		if (group->key_indices[i] >= key_count)
			return "a value belongs to no key";
		if (group->cpus[i] >= group_map_count(group))
			return "a value belongs to no CPU";
		if (i && group_entry_rank(group, i - 1) >= group_entry_rank(group, i))
			return "the values of a group are out of order";
	}
	for (size_t i = 0; i < group->n_overflows; i++) {
		if (group->overflows[i] >= group->n_values)
			return "an overflow flag belongs to no value";
		if (i && group->overflows[i - 1] >= group->overflows[i])
			return "the overflow flags of a group are out of order";
	}
	return NULL;
}

/* Their numbers come from applications, so one that makes no sense is left out where it is used. */
static const char *verify_details(const Rpc__Group *group, uint32_t key_count)
{
	const uint32_t *keys = group->detail_keys;

	if (group->n_detail_keys != group->n_details ||
	    group->n_detail_values != group->n_details || group->n_detail_tags != group->n_details)
		return "the arrays of a group's details differ in length";
	for (size_t i = 0; i < group->n_details; i++) {
		if (keys[i] >= key_count)
			return "a detail belongs to no key";
		if (!cell_is_detail(group->details[i]))
			return "a detail has the number of a CPU";
		if (i && entry_rank(keys[i - 1], group->details[i - 1]) >=
				 entry_rank(keys[i], group->details[i]))
			return "the details of a group are out of order";
	}
	return NULL;
}

static const char *verify_group(const Rpc__Group *group, uint32_t key_count)
{
	if (!group->id)
		return "a group has no ID";
	if (group->cpu_count > LIMIT_CPUS)
		return "a group has too many CPUs";
	if (group->type == RPC__GROUP_TYPE__GROUP_TYPE_SHARED && group->cpu_count)
		return "a shared group has CPUs";
	if (group->type == RPC__GROUP_TYPE__GROUP_TYPE_TOTAL && group->cpu_count)
		return "a total has CPUs";
	return verify_entries(group, key_count) ?: verify_details(group, key_count);
}

static const char *verify_series(const Rpc__ChannelValues *channel)
{
	ProtobufCBinaryData values = channel->label_values;
	size_t label_count = 0;

	for (size_t i = 0; i < channel->n_series_metrics; i++) {
		if (channel->series_metrics[i] > channel->n_metrics)
			return "a series belongs to no metric";
		if (channel->series_metrics[i] < channel->n_metrics)
			label_count += channel->metrics[channel->series_metrics[i]]->n_labels;
	}
	if (label_values_measure(label_count, values.data, values.len) != values.len)
		return "the series have more or fewer values than labels";
	for (size_t i = 0; lists_series(channel) && i < channel->n_keys; i++)
		if (channel->keys[i]->series >= channel->n_series_metrics)
			return "a key belongs to no series";
	for (size_t i = 0; i < channel->n_overflow_series; i++)
		if (channel->overflow_series[i] >= channel->n_series_metrics)
			return "an overflow series is no series";
	return NULL;
}

static const char *verify_key_ids(const Rpc__ChannelValues *channel)
{
	if (channel->n_key_ids && channel->n_key_ids != channel->key_count)
		return "a channel has more or fewer IDs than keys";
	for (size_t i = 1; i < channel->n_key_ids; i++)
		if (channel->key_ids[i - 1] >= channel->key_ids[i])
			return "the IDs of the keys are out of order";
	return NULL;
}

static const char *verify_key(const Rpc__Key *key)
{
	if (key->has_real_bounds && !(key->above < key->up_to))
		return "a bucket's bounds are out of order";
	return key_message_fault(key);
}

static const char *verify_metric(const Rpc__Metric *metric)
{
	const double *bounds = metric->real_bounds;

	for (size_t i = 0; i < metric->n_real_bounds; i++)
		if (!isfinite(bounds[i]) || (i && bounds[i - 1] >= bounds[i]))
			return "a histogram's bounds are out of order";
	return metric_message_fault(metric);
}

static const char *verify_channel(const Rpc__ChannelValues *channel, bool has_keys)
{
	const char *fault = verify_series(channel) ?: verify_key_ids(channel);

	if (has_keys && channel->n_keys != channel->key_count)
		return "a channel has more or fewer keys than it says";
	for (size_t i = 0; !fault && i < channel->n_keys; i++)
		fault = verify_key(channel->keys[i]);
	for (size_t i = 0; !fault && i < channel->n_metrics; i++)
		fault = verify_metric(channel->metrics[i]);
	for (size_t i = 0; !fault && i < channel->n_groups; i++)
		fault = verify_group(channel->groups[i], channel->key_count);
	return fault;
}

/* Looks no earlier than @place, so a channel cannot be claimed twice. */
static bool move_channel_to(Rpc__Session *session, uint64_t id, size_t place)
{
	for (size_t i = place; i < session->n_channels; i++) {
		Rpc__Channel *channel = session->channels[i];

		if (channel->id == id) {
			session->channels[i] = session->channels[place];
			session->channels[place] = channel;
			return true;
		}
	}
	return false;
}

const char *snapshot_verify(Rpc__Snapshot *snapshot, bool has_keys)
{
	Rpc__Session *session = snapshot->session;

	if (!session || !*session->name)
		return "it describes no session";
	for (size_t i = 0; i < snapshot->n_channels; i++) {
		const char *fault = verify_channel(snapshot->channels[i], has_keys);

		if (fault)
			return fault;
		if (!move_channel_to(session, snapshot->channels[i]->channel_id, i))
			return "some values belong to no channel";
	}
	while (session->n_channels > snapshot->n_channels)
		message_free(session->channels[--session->n_channels]);
	return NULL;
}
