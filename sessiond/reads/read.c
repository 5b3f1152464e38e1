#include "sessiond/reads/read.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "sessiond/model/admission.h"
#include "sessiond/model/declaration.h"
#include "sessiond/model/idle.h"
#include "sessiond/model/rotation.h"
#include "sessiond/persistence/room.h"
#include "sessiond/plans/planner.h"
#include "sessiond/reads/reclaim.h"
#include "sessiond/reads/snapshot.h"

/* More than a frame's header and a reply add to a snapshot. */
#define ENVELOPE_BYTES 64

/* Neither an error nor a refusal: the readings are not enough. */
#define ASK_AGAIN (REFUSED + 1)

struct read_job {
	struct job job;
	struct reader *reader;
	struct read_order order;
	struct read_request request;
	bool has_asked_for_woken;
	bool has_reset;

	/* What came of it. */
	readings_t readings;
	ARRAY(struct admission) admissions;
	ARRAY(struct sample) samples;
	struct refusal refusal;
};

/* These join first, also those of processes that have not seen the latest rules. */
static int admit_fixed_keys(const struct read_job *read, const struct session *session)
{
	return read->order.purpose == READ_TO_RETIRE || session->registry->stopping
		       ? 0
		       : planner_refresh_realm(session->registry, session->owner.realm);
}

/* Whose limit the read is held to. */
static struct account *account_of(const struct read_job *read, const struct session *session)
{
	return read->job.reply ? read->job.reply->peer->account : session->receipt.account;
}

/* Without room a reset is refused, and a dead process keeps its group a while longer. */
static int make_journal_room(struct read_job *read)
{
	struct journal *journal = read->reader->journal;
	bool retires = false;
	uint64_t size =
		room_for_readings(read->readings.items, read->readings.count, read->order.reset);

	array_for_each (reading, &read->readings)
		retires |= reading->is_last;
	if (read->order.reset)
		return journal_make_room(journal, NEED_STATE, size, &read->refusal);
	if (!retires || journal->registry->stopping || journal_has_room_to_retire(journal, size))
		return 0;
	/* A kernel source cannot wait, since it would go on counting. */
	array_for_each (reading, &read->readings)
		reading->is_last &= reading->source->type != SOURCE_SEGMENT;
	return 0;
}

/*
 * Each channel can ask once for whole readings, and the read once for the records that have woken.
 * Any that wake after that have counted since the read began, and can wait for the next.
 */
static int learn_records(struct read_job *read, const struct session *session,
			 const Consumer__Reply *reply)
{
	uint64_t now = monotonic_ms_now();
	bool needs_whole = false;
	bool has_woken = false;
	struct channel *channel;

	cds_list_for_each_entry (channel, &session->channels, link) {
		const struct channel_order *asked =
			read_request_find_channel(&read->request, channel);

		if (!asked)
			continue;

		struct admission admission = { channel, read->readings.items, read->readings.count,
					       asked->is_whole, .now = now };
		int err = admission_learn(&admission);

		if (err || !array_append(&read->admissions, admission))
			return err ?: -ENOMEM;
		if (admission.needs_whole || read_request_has_woken(&read->request, reply, channel))
			needs_whole = channel->room.wants_whole = true;
		has_woken |= admission.has_woken;
	}
	if (!needs_whole && (!has_woken || read->has_asked_for_woken || read->order.reset))
		return 0;
	read->has_asked_for_woken |= !needs_whole;
	return ASK_AGAIN;
}

static int settle_records(struct read_job *read)
{
	array_for_each (admission, &read->admissions) {
		int err = admission_settle(admission, read->order.forgets_series);

		if (err)
			return err;
	}
	array_for_each (reading, &read->readings)
		if (!reading->is_last && rotation_carry(reading))
			return -ENOMEM;
	return 0;
}

/* NULL unless it has all the channel's groups. */
static const struct sample *full_sample_of(const struct read_job *read,
					   const struct admission *admission)
{
	array_for_each (sample, &read->samples)
		if (sample->channel == admission->channel)
			return !read->order.group_id || admission->is_whole ? sample : NULL;
	return NULL;
}

static int note_changes(const struct read_job *read)
{
	array_for_each (admission, &read->admissions) {
		const struct sample *sample = full_sample_of(read, admission);
		struct channel *channel = admission->channel;

		if (!sample)
			idle_note_new_keys(channel, admission->now);
		else if (sample_note_changes(sample, admission->now))
			return -ENOMEM;
		else
			declarations_collect(channel, admission->now);
		channel->room.first_new_id = channel->keys.next_id;
		idle_plan_next_read(channel, sample, admission->now);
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
		if (!read_order_covers(&read->order, channel))
			continue;
		if (!array_reserve(&read->samples, 1))
			return -ENOMEM;

		struct sample *sample = &read->samples.items[read->samples.count++];
		int err = sample_take(sample, channel, read->readings.items, read->readings.count);

		if (!err)
			err = read_request_add_sum(&read->request, reply, sample);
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
	AUTO_ARENA arena = { 0 };
	Rpc__Snapshot *snapshot =
		wire_snapshot(&arena, session, read->samples.items, read->samples.count, &options);

	if (!snapshot)
		return -ENOMEM;
	if (order->group_id && !snapshot->channels[0]->n_groups)
		return refuse(&read->refusal, REFUSAL_NO_GROUP, "the group's process has died");
	if (rpc__snapshot__get_packed_size(snapshot) > LIMIT_REPLY - ENVELOPE_BYTES)
		return refuse(
			&read->refusal, REFUSAL_LIMIT,
			"the snapshot is over the limit of 2 GiB; read one channel at a time");
	if (order->reset && !array_reserve(&read->job.reply->reset_channels, read->samples.count))
		return -ENOMEM;
	return reply_send(read->job.reply, &snapshot->base);
}

/* What a threshold's actions add belongs after the reset, so those run last. */
static void settle_channels(struct read_job *read)
{
	struct reader *reader = read->reader;

	array_for_each (sample, &read->samples) {
		channel_note_drops(sample->channel, sample->drops, read->order.reset);
		reader->sampled(reader->context, sample, read->order.reset);
		if (read->order.reset)
			sample_reset(sample, read->readings.items, read->readings.count);
		if (read->order.reset && read->order.purpose == READ_TO_SHOW)
			reply_note_reset(read->job.reply, sample->channel);
	}
	read->has_reset = read->order.reset;
	if (read->samples.count)
		reader->settled(reader->context);
}

/* Retires, replies and resets, as the order says. @reply is NULL if the consumer gave none. */
static int merge(struct read_job *read, const Consumer__Reply *reply)
{
	struct job_queues *queues = read->job.queues;
	const struct read_order *order = &read->order;
	struct session *session = job_session(&read->job);

	if (queues->registry->stopping && order->purpose != READ_TO_RETIRE)
		return refuse(&read->refusal, REFUSAL_BUSY, "the daemon is stopping");
	if (!session)
		return refuse(&read->refusal, REFUSAL_NO_SESSION, "the session has been destroyed");
	if (reply && reply->error == E2BIG)
		return quota_deny(account_of(read, session), RESOURCE_READ_SIZE, 0,
				  read->request.wire.cell_limit + 1);
	if (!reply || reply->error)
		return refuse(&read->refusal, REFUSAL_SYSTEM, "the consumer cannot read: %s",
			      reply ? reply->message : "it is not running");
	read_request_confirm(&read->request, queues->registry);

	/* The rules may have changed while the consumer read. */
	int err = admit_fixed_keys(read, session);

	if (!err)
		err = read_request_decode(&read->request, reply, queues->held, &read->readings,
					  &read->refusal);
	if (!err && order->reset)
		err = sample_check_reset(session, read->readings.items, read->readings.count);
	if (!err)
		err = make_journal_room(read);
	if (!err)
		err = learn_records(read, session, reply) ?: settle_records(read);
	if (!err)
		err = take_samples(read, session, reply) ?: note_changes(read);
	if (!err && order->purpose == READ_TO_SHOW) {
		/* Resetting for a client that has gone would lose what nobody has seen. */
		if (connection_is_abandoned(&read->job.reply->peer->connection))
			return 0;
		err = send_snapshot(read, session);
	} else if (!err && order->purpose == READ_TO_CLEAR) {
		read->job.reply->journal_need = NEED_STATE;
		err = reply_send(read->job.reply, NULL);
	}
	if (err || order->group_id)
		return err;
	settle_channels(read);
	return 0;
}

/* A daemon that stops leaves its reads to the next one, which reports what it does not find. */
static bool is_worth_logging(const struct read_job *read, int err)
{
	if (read->job.queues->consumer->stopping)
		return false;
	return err < 0 ? err != -EDQUOT : err && read->refusal.reason == REFUSAL_SYSTEM;
}

static void forget_readings(struct read_job *read)
{
	array_for_each (reading, &read->readings)
		cells_clear(&reading->cells);
	read->readings.count = 0;
	read->admissions.count = 0;
	read_request_destroy(&read->request);
}

/* The consumer has drained them for a reset that did not happen after all. */
static void keep_extremes(struct read_job *read)
{
	struct session *session = job_session(&read->job);

	if (!session)
		return;
	read->order.forgets_series = false;
	if (!read->admissions.count && !learn_records(read, session, &(Consumer__Reply){ 0 }))
		(void)settle_records(read);
	array_for_each (reading, &read->readings)
		if (reading->source)
			sample_keep_extremes(reading);
}

static void ask(struct read_job *read, const Consumer__Reply *keys);

static void finish(struct read_job *read, int err)
{
	if (err == ASK_AGAIN) {
		forget_readings(read);
		ask(read, NULL);
		return;
	}
	if (err && read->order.purpose >= READ_TO_CLEAR)
		reply_refuse(read->job.reply, err, &read->refusal);
	else if (is_worth_logging(read, err))
		log_warning("a read failed: %s", err < 0 ? strerror(-err) : read->refusal.message);
	if (read->order.reset && !read->has_reset && read->readings.count)
		keep_extremes(read);

	readings_t readings = read->readings;

	forget_readings(read);
	array_for_each (sample, &read->samples)
		sample_destroy(sample);
	free(read->admissions.items);
	free(read->samples.items);
	reclaim_and_finish(&read->job, read->reader->journal, &readings, read->has_reset);
	free(readings.items);
}

/* @keys is NULL at first, and then the consumer's latest reply of only keys. */
static int prepare(struct read_job *read, const struct session *session,
		   const Consumer__Reply *keys)
{
	struct read_request *request = &read->request;
	uint64_t limit = account_limit(account_of(read, session), RESOURCE_READ_SIZE);

	read_request_confirm(request, session->registry);
	read_request_destroy(request);

	int err = admit_fixed_keys(read, session);

	if (!err && keys)
		err = read_request_next_round(request, session->registry, keys);
	if (err || request->whole.count)
		return err;
	read_request_destroy(request);
	/* A retirement is never refused, since nothing else frees a group. */
	if (read->order.purpose != READ_TO_RETIRE)
		request->wire.cell_limit = limit ? limit : 1;
	return read_request_fill(request, &read->order, session, !keys);
}

static void on_reply(void *context, const Consumer__Reply *reply);

static void ask(struct read_job *read, const Consumer__Reply *keys)
{
	struct session *session = job_session(&read->job);
	int err = session ? prepare(read, session, keys) : 0;
	Consumer__Read *wire = err ? NULL : read_request_wire(&read->request);

	if (!wire)
		finish(read, err ?: -ENOMEM);
	else if (!wire->n_sources && !wire->n_sums)
		finish(read, merge(read, &(Consumer__Reply)CONSUMER__REPLY__INIT));
	else if (consumer_link_call(read->job.queues->consumer, &wire->base, on_reply, read))
		finish(read, merge(read, NULL));
}

static void on_reply(void *context, const Consumer__Reply *reply)
{
	struct read_job *read = context;

	if (reply && reply->only_keys && job_session(&read->job) &&
	    !read->job.queues->registry->stopping)
		ask(read, reply);
	else
		finish(read, merge(read, reply));
}

static void start(struct job *job)
{
	ask((struct read_job *)job, NULL);
}

/* So a thousand deaths make a few reads, and a slow consumer no pile of checks. */
static bool is_same(const struct job *a, const struct job *b)
{
	const struct read_order *first = &((const struct read_job *)a)->order;
	const struct read_order *second = &((const struct read_job *)b)->order;

	return first->purpose == second->purpose && first->channel_id == second->channel_id;
}

int reader_submit(struct reader *reader, const struct session *session,
		  const struct read_order *order, struct pending_reply *reply)
{
	struct read_job read = {
		.job = { .start = start,
			 .is_covered_by = is_same,
			 .reply = reply,
			 .only_retires = order->purpose == READ_TO_RETIRE },
		.reader = reader,
		.order = *order,
	};

	return job_submit(reader->queues, session, &read.job, sizeof(read));
}

int reader_retire(struct reader *reader, const struct session *session, struct pending_reply *reply)
{
	return reader_submit(reader, session, &(struct read_order){ .purpose = READ_TO_RETIRE },
			     reply);
}

void reader_retire_all(struct reader *reader)
{
	struct session *session;

	cds_list_for_each_entry (session, &reader->queues->registry->sessions, link)
		(void)reader_retire(reader, session, NULL);
}
