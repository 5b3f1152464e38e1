/* Snapshots come from peers and files. Nothing indexes into one that has not been verified. */
#pragma once

#include <stdbool.h>

#include "proto/control.pb-c.h"

/*
 * NULL, or a static phrase that says what is wrong. It also drops the channels that were not read
 * from the session, so that session->channels[i] goes with channels[i].
 */
const char *snapshot_verify(Rpc__Snapshot *snapshot, bool has_keys);

/* The shared group has no CPUs, but one map. */
static inline uint32_t group_map_count(const Rpc__Group *group)
{
	return group->cpu_count ? group->cpu_count : 1;
}

/* Entries are in ascending order of this. */
static inline uint64_t entry_rank(uint32_t key_index, uint32_t cpu)
{
	return (uint64_t)key_index << 32 | cpu;
}

static inline uint64_t group_entry_rank(const Rpc__Group *group, size_t entry)
{
	return entry_rank(group->key_indices[entry], group->cpus[entry]);
}

/* What the map API calls the index of the key at @position. */
static inline uint64_t key_id_at(const Rpc__ChannelValues *channel, size_t position)
{
	return channel->n_key_ids ? channel->key_ids[position] : position;
}

/* A snapshot of release 0.1 does not. */
static inline bool lists_series(const Rpc__ChannelValues *channel)
{
	return channel->n_metrics || channel->n_series_metrics;
}
