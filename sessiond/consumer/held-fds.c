#include "sessiond/consumer/held-fds.h"

#include "base/log.h"
#include "base/scoped.h"
#include "kernel/pmu/counters.h"
#include "kernel/pmu/exec-watch.h"
#include "sessiond/model/counter.h"
#include "sessiond/model/sample.h"
#include "sessiond/model/shortfall.h"
#include "sessiond/model/tracer.h"

struct copy {
	struct fd_bundle bundle; /* first, for the index */
	struct cds_list_head link;
	struct receipt receipt;
	struct exec_watch *rings; /* of a counter; or NULL */

	/* While it is being closed. */
	uv_work_t work;
	struct held_fds *held;
	uint64_t then_release;
};

void held_fds_init(struct held_fds *held, struct registry *registry, struct consumer_link *consumer)
{
	*held = (struct held_fds){ .registry = registry,
				   .consumer = consumer,
				   .spill.ends = { -1, -1 },
				   .bundles.compare = array_compare_uint64 };
	CDS_INIT_LIST_HEAD(&held->all);
}

static struct copy *find(const struct held_fds *held, uint64_t id)
{
	return index_find(&held->bundles, &id);
}

struct fd_bundle *held_fds_find(const struct held_fds *held, uint64_t id)
{
	struct copy *copy = find(held, id);

	return copy ? &copy->bundle : NULL;
}

static bool is_stranded(const struct copy *copy)
{
	return copy->bundle.kind == CONSUMER__KIND__KIND_STRANDED;
}

static void unlist(struct held_fds *held, struct copy *copy)
{
	for (size_t i = 0; i < copy->bundle.fd_count; i++)
		consumer_link_withdraw(held->consumer, copy->bundle.fds[i]);
	index_remove(&held->bundles, copy);
	cds_list_del(&copy->link);
	quota_refund(&copy->receipt);
}

static void close_copy(struct copy *copy)
{
	exec_watch_free(copy->rings);
	fd_bundle_close(&copy->bundle);
}

static void drop(struct held_fds *held, struct copy *copy)
{
	unlist(held, copy);
	close_copy(copy);
	free(copy);
}

void held_fds_close_all(struct held_fds *held)
{
	struct copy *copy;
	struct copy *next;

	cds_list_for_each_entry_safe (copy, next, &held->all, link)
		drop(held, copy);
}

void held_fds_destroy(struct held_fds *held)
{
	held_fds_close_all(held);
	auto_close(&held->spill.ends[0]);
	auto_close(&held->spill.ends[1]);
	free(held->removed.items);
	free(held->retired.items);
}

static void tell_release(struct held_fds *held, uint64_t *ids, size_t count)
{
	Consumer__Sources sources = CONSUMER__SOURCES__INIT;

	sources.n_sources = count;
	sources.sources = ids;
	if (count)
		consumer_link_tell(held->consumer, &sources.base, -1);
}

static void close_on_worker(uv_work_t *work)
{
	close_copy(caa_container_of(work, struct copy, work));
}

static void on_closed(uv_work_t *work, int status)
{
	struct copy *copy = caa_container_of(work, struct copy, work);

	(void)status;
	tell_release(copy->held, &copy->then_release, copy->then_release != 0);
	free(copy);
}

/* The last close of a perf event or a BPF link waits for the kernel, and this may be the last. */
static void discard(struct held_fds *held, struct copy *copy, bool then_release)
{
	unlist(held, copy);
	copy->held = held;
	copy->then_release = then_release ? copy->bundle.id : 0;
	uv_queue_work(held->consumer->loop, &copy->work, close_on_worker, on_closed);
}

static struct copy *hold(struct held_fds *held, struct fd_bundle *bundle)
{
	AUTO_FREE struct copy *copy = calloc(1, sizeof(*copy));

	if (!copy)
		return NULL;
	copy->bundle = *bundle;
	if (!index_add(&held->bundles, copy))
		return NULL;
	*bundle = (struct fd_bundle){ 0 };
	cds_list_add_tail(&copy->link, &held->all);
	if (copy->bundle.kind == CONSUMER__KIND__KIND_COUNTER)
		copy->rings = pmu_state_keep_records(copy->bundle.state, copy->bundle.state_size,
						     copy->bundle.fds, copy->bundle.fd_count);
	/* Segments and pidfds are paid for by their groups and processes. */
	if (copy->bundle.kind == CONSUMER__KIND__KIND_COUNTER ||
	    copy->bundle.kind == CONSUMER__KIND__KIND_BPF)
		quota_force(&copy->receipt, &held->registry->quotas.administrators,
			    RESOURCE_DESCRIPTORS, copy->bundle.fd_count);
	return TAKE(copy);
}

void held_fds_receive(struct held_fds *held, struct fd_bundle *bundle, bool is_whole)
{
	struct copy *copy = find(held, bundle->id);
	uint64_t id = bundle->id;

	/* Such a file never changes, and this daemon's descriptor of it is in use. */
	if (copy && is_stranded(copy))
		return;
	if (copy)
		discard(held, copy, false);
	copy = is_whole ? hold(held, bundle) : NULL;

	struct source *source = registry_find_source(held->registry, id);

	if (source)
		source->lacks_copy = !copy;
	if (!copy)
		log_warning(
			"there is no room for the descriptors of one of the consumer's sources");
	/*
	 * Its channel may have gone while it was being opened; at start, it can never be claimed.
	 */
	if (held->consumer->resumes || id == HELD_TASK_LOG ? !copy : !source) {
		fd_bundle_close(bundle);
		held_fds_release(held, id);
	}
}

static bool offer_stranded(void *held, const struct fd_bundle *bundle)
{
	struct consumer_link *consumer = ((struct held_fds *)held)->consumer;

	if (!consumer->ephemeral)
		consumer_link_offer(consumer, bundle);
	return true;
}

const struct fd_bundle *held_fds_share(struct held_fds *held, struct fd_bundle *bundle)
{
	struct copy *copy = find(held, bundle->id) ? NULL : hold(held, bundle);

	return copy && offer_stranded(held, &copy->bundle) ? &copy->bundle : NULL;
}

void held_fds_visit_stranded(struct held_fds *held,
			     bool (*keeps)(void *context, const struct fd_bundle *bundle),
			     void *context)
{
	struct copy *copy;
	struct copy *next;

	cds_list_for_each_entry_safe (copy, next, &held->all, link)
		if (is_stranded(copy) && !keeps(context, &copy->bundle))
			held_fds_release(held, copy->bundle.id);
}

void held_fds_release(struct held_fds *held, uint64_t id)
{
	struct copy *copy = find(held, id);

	if (copy && !is_stranded(copy)) {
		discard(held, copy, true);
		return;
	}
	if (copy)
		drop(held, copy);
	tell_release(held, &id, 1);
}

void held_fds_release_later(struct held_fds *held, uint64_t id, bool has_values)
{
	if (!(has_values ? array_append(&held->retired, id) : array_append(&held->removed, id)))
		held_fds_release(held, id);
}

static void release_all(struct held_fds *held, uint64_t *ids, size_t *count)
{
	size_t plain = 0;

	for (size_t i = 0; i < *count; i++) {
		if (find(held, ids[i]))
			held_fds_release(held, ids[i]);
		else
			ids[plain++] = ids[i];
	}
	tell_release(held, ids, plain);
	*count = 0;
}

void held_fds_release_pending(struct held_fds *held, bool is_journalled)
{
	release_all(held, held->removed.items, &held->removed.count);
	if (is_journalled)
		release_all(held, held->retired.items, &held->retired.count);
}

bool held_fds_release_unclaimed(struct held_fds *held)
{
	bool found_unclaimed = false;
	struct copy *copy;
	struct copy *next;

	cds_list_for_each_entry_safe (copy, next, &held->all, link) {
		const struct fd_bundle *bundle = &copy->bundle;

		if (bundle->fd_count && bundle->fds[0] < 0) {
			drop(held, copy);
		} else if (!is_stranded(copy) && bundle->id != HELD_TASK_LOG &&
			   !registry_find_source(held->registry, bundle->id)) {
			found_unclaimed = true;
			discard(held, copy, true);
		}
	}
	return found_unclaimed;
}

bool source_is_open(struct source *source)
{
	if (source->type == SOURCE_TRACER)
		return tracer_of(source)->is_open;
	return source->type == SOURCE_SEGMENT || counter_of(source)->state == COUNTER_OPEN;
}

struct fd_bundle pidfd_bundle(struct process *process)
{
	return (struct fd_bundle){ .id = process->id,
				   .kind = CONSUMER__KIND__KIND_PROCESS,
				   .fds = &process->pidfd,
				   .fd_count = 1 };
}

void held_fds_offer_pidfd(struct held_fds *held, struct process *process)
{
	struct fd_bundle bundle = pidfd_bundle(process);

	if (process->pidfd >= 0 && !held->consumer->ephemeral)
		consumer_link_offer(held->consumer, &bundle);
}

void held_fds_offer_segment(struct held_fds *held, const struct group *group)
{
	Consumer__AddSegment segment = CONSUMER__ADD_SEGMENT__INIT;

	segment.source = group->source.id;
	segment.max_key_count = group->source.channel->keys.limit;
	segment.has_two_areas = group->has_two_areas;
	segment.is_large = group_format(group) == SEGMENT_TWO_LARGE_AREAS;
	consumer_link_tell(held->consumer, &segment.base, group->segment_fd);
}

bool held_fds_offer_again(struct held_fds *held, struct source *source)
{
	const struct fd_bundle *bundle = held_fds_find(held, source->id);

	if (source->type != SOURCE_SEGMENT && !bundle)
		return false;
	/* It may have a failed attempt under that ID. */
	tell_release(held, &source->id, 1);
	if (source->type == SOURCE_SEGMENT)
		held_fds_offer_segment(held, group_of(source));
	else
		consumer_link_offer(held->consumer, bundle);
	return true;
}

static void refill_source(struct held_fds *held, struct source *source)
{
	/* A consumer of another release makes other programs from the same plan. */
	if (source->type == SOURCE_TRACER)
		tracer_of(source)->digest = 0;
	if (source->type == SOURCE_SEGMENT) {
		held_fds_offer_segment(held, group_of(source));
	} else if (source_is_open(source) && !held_fds_offer_again(held, source)) {
		/* This daemon had no descriptors to spare for its copy. */
		sample_keep_last_reading(source);
		channel_note_gap(source->channel);
	}
}

void held_fds_refill(struct held_fds *held)
{
	struct process *process;
	struct session *session;
	struct channel *channel;
	struct source *source;

	/* First: if this is cut short, a segment without its pidfd would seem a dead process's. */
	cds_list_for_each_entry (process, &held->registry->processes, link)
		held_fds_offer_pidfd(held, process);
	cds_list_for_each_entry (session, &held->registry->sessions, link)
		cds_list_for_each_entry (channel, &session->channels, link)
			cds_list_for_each_entry (source, &channel->sources, link)
				refill_source(held, source);
	held_fds_visit_stranded(held, offer_stranded, held);
	if (held_fds_find(held, HELD_TASK_LOG))
		consumer_link_offer(held->consumer, held_fds_find(held, HELD_TASK_LOG));
}
