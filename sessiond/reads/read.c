#include "sessiond/reads/read.h"

#include <errno.h>
#include <stdlib.h>

#include "sessiond/consumer/sources.h"
#include "sessiond/persistence/room.h"
#include "sessiond/plans/planner.h"
#include "sessiond/reads/key-rounds.h"
#include "sessiond/reads/snapshot.h"
#include "sessiond/rules/thresholds.h"

static bool covers(const struct read_order *order, const struct channel *channel)
{
	return order->purpose != READ_TO_RETIRE &&
	       (!order->channel_id || order->channel_id == channel->id);
}

static bool needs(const struct read_order *order, const struct source *source)
{
	const struct channel *channel = source->channel;

	if (source->ended)
		return true;
	if (!covers(order, channel))
		return false;
	return !order->group_id || order->group_id == source->id ||
	       (source->type != SOURCE_SEGMENT && order->group_id == channel->own_group_id);
}

/* A reset needs every cell, for the new baselines. */
static bool wants_sums(const struct read_order *order)
{
	return !order->reset && (order->totals || order->purpose == READ_TO_CHECK);
}

static int choose_source(struct read_job *read, struct source *source)
{
	struct wanted wanted = { source->id, source->ended, source_is_open(source) };

	if (wants_sums(&read->order) && source_can_be_summed(source))
		return read_request_add_summed(&read->request, source);
	if (!array_append(&read->wanted, wanted))
		return -ENOMEM;
	return wanted.is_asked ? read_request_add_whole(&read->request, source) : 0;
}

static int choose_sources(struct read_job *read, const struct session *session)
{
	struct channel *channel;
	struct source *source;

	cds_list_for_each_entry (channel, &session->channels, link) {
		cds_list_for_each_entry (source, &channel->sources, link) {
			/* Ended groups come first, so a death costs the same however many live. */
			if (read->order.purpose == READ_TO_RETIRE && !source->ended &&
			    source->type == SOURCE_SEGMENT)
				break;
			if (needs(&read->order, source) && choose_source(read, source))
				return -ENOMEM;
		}
	}
	return 0;
}

/* The consumer sends those that it could not sum after the others, as if they were asked for. */
static int want_unsummed(struct read_job *read, const Consumer__Reply *reply)
{
	for (size_t i = read->request.whole.count; i < reply->n_readings; i++) {
		struct wanted wanted = { .source_id = reply->readings[i]->source,
					 .is_asked = true };

		if (!array_append(&read->wanted, wanted))
			return -ENOMEM;
	}
	return 0;
}

static int collect_readings(struct read_job *read, const Consumer__Reply *reply)
{
	struct daemon *daemon = read->job.daemon;
	size_t next = 0;
	struct reply_keys keys;
	int first_err = sources_decode_keys(reply, &read->arena, &keys);

	if (first_err)
		return first_err;
	if (want_unsummed(read, reply) || !array_reserve(&read->readings, read->wanted.count))
		return -ENOMEM;
	array_for_each (wanted, &read->wanted) {
		struct source *source = registry_find_source(&daemon->registry, wanted->source_id);
		size_t position = next;

		next += wanted->is_asked;
		if (next > reply->n_readings)
			return -EPROTO;
		if (!source)
			continue;

		struct reading *reading = &read->readings.items[read->readings.count++];
		int err = 0;

		*reading = (struct reading){ .source = source, .is_last = wanted->is_last };
		if (wanted->is_asked && reply->readings[position]->lacks_slot_map)
			source->slot_map.state = SLOT_MAP_STALE;
		if (wanted->is_asked && source_is_open(source))
			err = sources_decode(daemon, reply->readings[position], reading, keys,
					     &read->refusal);
		else
			reading->is_unopened = true;
		first_err = first_err ? first_err : err;
	}
	return first_err;
}

static int add_sum(const struct read_job *read, const Consumer__Reply *reply, struct sample *sample)
{
	for (size_t i = 0; i < read->request.sums.count; i++) {
		const struct sum_order *order = &read->request.sums.items[i];
		AUTO_CELLS cells = { 0 };

		if (order->channel_id != sample->channel->id)
			continue;
		if (i >= reply->n_sums)
			return -EPROTO;

		int err = reply->sums[i]->error ? -(int)reply->sums[i]->error
						: sources_decode_cells(reply->sums[i], &cells);
		struct sum_reading sum = { order->wire.fixed_slot_count, cells };

		return err ? err : sample_add_sum(sample, &sum);
	}
	return 0;
}

static int take_samples(struct read_job *read, const struct session *session,
			const Consumer__Reply *reply)
{
	struct channel *channel;

	array_for_each (reading, &read->readings) {
		int err = reading->is_last ? sample_retire(reading) : 0;

		if (err)
			return err;
	}
	cds_list_for_each_entry (channel, &session->channels, link) {
		if (!covers(&read->order, channel))
			continue;
		if (!array_reserve(&read->samples, 1))
			return -ENOMEM;

		struct sample *sample = &read->samples.items[read->samples.count++];
		int err = sample_take(sample, channel, read->readings.items, read->readings.count);

		if (!err)
			err = add_sum(read, reply, sample);
		if (err)
			return err;
	}
	if (read->order.channel_id && !read->samples.count)
		return refuse(&read->refusal, REFUSAL_NO_CHANNEL, "the channel has been removed");
	return 0;
}

static int send_snapshot(struct read_job *read, const struct session *session)
{
	const struct read_order *order = &read->order;
	struct snapshot_options options = { order->group_id, order->omit_keys, order->omit_values,
					    order->totals };
	Rpc__Reply reply = RPC__REPLY__INIT;

	reply.body_case = RPC__REPLY__BODY_SNAPSHOT;
	reply.snapshot = wire_snapshot(&read->arena, session, read->samples.items,
				       read->samples.count, &options);
	if (!reply.snapshot)
		return -ENOMEM;
	if (order->group_id && !reply.snapshot->channels[0]->n_groups)
		return refuse(&read->refusal, REFUSAL_NO_GROUP, "the group's process has died");
	if (rpc__reply__get_packed_size(&reply) > LIMIT_REPLY - FRAME_HEADER_SIZE * 2)
		return refuse(
			&read->refusal, REFUSAL_LIMIT,
			"the snapshot is over the limit of 2 GiB; read one channel at a time");
	if (order->reset && unsent_reset_reserve(&read->job.client->reset, read->samples.count))
		return -ENOMEM;
	return client_reply(read->job.client, &reply);
}

/* What a threshold's actions add belongs after the reset, so those run last. */
static void settle_channels(struct read_job *read)
{
	struct daemon *daemon = read->job.daemon;

	array_for_each (sample, &read->samples) {
		channel_note_drops(sample->channel, sample->drops, read->order.reset);
		thresholds_compare(daemon, sample, read->order.reset);
		if (read->order.reset)
			sample_reset(sample->channel, read->readings.items, read->readings.count);
		if (read->order.reset && read->order.purpose == READ_TO_SHOW)
			unsent_reset_add(&read->job.client->reset, sample->channel);
	}
	if (read->samples.count)
		thresholds_fire(daemon);
}

/* These join first, also those of processes that have not seen the latest rules. */
static int admit_fixed_keys(const struct read_job *read, const struct session *session)
{
	return read->order.purpose == READ_TO_RETIRE || read->job.daemon->stopping
		       ? 0
		       : planner_refresh_realm(read->job.daemon, session->owner.realm);
}

/* Without room a reset is refused, and a dead process keeps its group a while longer. */
static int make_journal_room(struct read_job *read)
{
	struct daemon *daemon = read->job.daemon;
	bool retires = false;
	uint64_t size =
		room_for_readings(read->readings.items, read->readings.count, read->order.reset);

	array_for_each (reading, &read->readings)
		retires |= reading->is_last;
	if (read->order.reset)
		return journal_make_room(daemon, NEED_STATE, size, &read->refusal);
	if (!retires || daemon->stopping || journal_has_room_to_retire(daemon, size))
		return 0;
	/* A kernel source cannot wait, since it would go on counting. */
	array_for_each (reading, &read->readings)
		reading->is_last &= reading->source->type != SOURCE_SEGMENT;
	return 0;
}

/* Whose limit the read is held to. */
static struct account *reader_of(const struct read_job *read, const struct session *session)
{
	return read->job.client ? read->job.client->peer.account : session->receipt.account;
}

int read_conclude(struct read_job *read, const Consumer__Reply *reply)
{
	struct daemon *daemon = read->job.daemon;
	const struct read_order *order = &read->order;
	struct session *session = session_find_id(&daemon->registry, read->job.session_id);

	if (daemon->stopping && order->purpose != READ_TO_RETIRE)
		return refuse(&read->refusal, REFUSAL_BUSY, "the daemon is stopping");
	if (!session)
		return refuse(&read->refusal, REFUSAL_NO_SESSION, "the session has been destroyed");
	if (reply && reply->error == E2BIG)
		return quota_deny(reader_of(read, session), RESOURCE_READ_SIZE, 0,
				  read->request.cell_limit + 1);
	if (!reply || reply->error)
		return refuse(&read->refusal, REFUSAL_SYSTEM, "the consumer cannot read: %s",
			      reply ? reply->message : "it is not running");
	read_request_confirm(&read->request, &daemon->registry);

	/* The rules may have changed while the consumer read. */
	int err = admit_fixed_keys(read, session);

	if (!err)
		err = collect_readings(read, reply);
	if (!err && order->reset)
		err = sample_check_reset(session, read->readings.items, read->readings.count);
	if (!err)
		err = make_journal_room(read);
	if (!err)
		err = take_samples(read, session, reply);
	if (!err && order->purpose == READ_TO_SHOW) {
		/* Resetting for a client that has gone would lose what nobody has seen. */
		if (client_has_gone(read->job.client))
			return 0;
		err = send_snapshot(read, session);
	} else if (!err && order->purpose == READ_TO_CLEAR) {
		read->job.client->journal_need = NEED_STATE;
		err = client_reply(read->job.client, NULL);
	}
	if (err || order->group_id)
		return err;
	settle_channels(read);
	return 0;
}

/* A retirement is never refused, since nothing else frees a group. */
static int ask_for_values(struct read_job *read, const struct session *session)
{
	uint64_t limit = account_limit(reader_of(read, session), RESOURCE_READ_SIZE);

	if (read->order.purpose != READ_TO_RETIRE)
		read->request.cell_limit = limit ? limit : 1;
	return choose_sources(read, session);
}

int read_prepare(struct read_job *read, const struct session *session)
{
	int err = admit_fixed_keys(read, session);

	read->request.key_budget = wants_sums(&read->order) ? KEYS_PER_ROUND : 0;
	return err ? err : ask_for_values(read, session);
}

int read_prepare_next_round(struct read_job *read, const struct session *session,
			    const Consumer__Reply *reply)
{
	read_request_confirm(&read->request, &read->job.daemon->registry);
	read_request_destroy(&read->request);
	read->wanted.count = 0;

	int err = admit_fixed_keys(read, session);

	if (!err)
		err = key_round_conclude(read->job.daemon, reply, &read->request);
	if (err || read->request.whole.count)
		return err;
	read_request_destroy(&read->request);
	return ask_for_values(read, session);
}

void read_release(struct read_job *read)
{
	array_for_each (reading, &read->readings)
		cells_clear(&reading->cells);
	array_for_each (sample, &read->samples)
		sample_destroy(sample);
	free(read->readings.items);
	free(read->samples.items);
	free(read->wanted.items);
	read_request_destroy(&read->request);
	arena_release(&read->arena);
}
