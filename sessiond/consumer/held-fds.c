#include "sessiond/consumer/held-fds.h"

#include <urcu/compiler.h>

#include "base/log.h"
#include "base/scoped.h"
#include "sessiond/lifecycle/daemon.h"

struct held {
	struct fd_bundle bundle; /* first, for the index */
	struct cds_list_head link;
	struct receipt receipt;

	/* While it is being closed. */
	uv_work_t work;
	struct daemon *daemon;
	uint64_t then_release;
};

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(((const struct fd_bundle *)a)->id, ((const struct fd_bundle *)b)->id);
}

void custody_init(struct custody *custody)
{
	*custody = (struct custody){ .bundles.compare = compare_ids };
	CDS_INIT_LIST_HEAD(&custody->all);
}

static struct held *find(const struct custody *custody, uint64_t id)
{
	return index_find(&custody->bundles, &(struct fd_bundle){ .id = id });
}

struct fd_bundle *custody_find(const struct daemon *daemon, uint64_t id)
{
	struct held *held = find(&daemon->custody, id);

	return held ? &held->bundle : NULL;
}

static void unlist(struct daemon *daemon, struct held *held)
{
	for (size_t i = 0; i < held->bundle.fd_count; i++)
		consumer_link_withdraw(&daemon->consumer, held->bundle.fds[i]);
	index_remove(&daemon->custody.bundles, held);
	cds_list_del(&held->link);
	quota_refund(&held->receipt);
}

static void drop(struct daemon *daemon, struct held *held)
{
	unlist(daemon, held);
	fd_bundle_close(&held->bundle);
	free(held);
}

void custody_close_all(struct daemon *daemon)
{
	struct held *held;
	struct held *next;

	cds_list_for_each_entry_safe (held, next, &daemon->custody.all, link)
		drop(daemon, held);
}

void custody_destroy(struct daemon *daemon)
{
	custody_close_all(daemon);
	free(daemon->custody.removed.items);
	free(daemon->custody.retired.items);
}

static void tell_release(struct daemon *daemon, uint64_t *ids, size_t count)
{
	Consumer__Sources sources = CONSUMER__SOURCES__INIT;
	Consumer__Request request = CONSUMER__REQUEST__INIT;

	sources.n_sources = count;
	sources.sources = ids;
	request.body_case = CONSUMER__REQUEST__BODY_RELEASE;
	request.release = &sources;
	if (count)
		consumer_link_tell(&daemon->consumer, &request, -1);
}

static void close_on_worker(uv_work_t *work)
{
	fd_bundle_close(&caa_container_of(work, struct held, work)->bundle);
}

static void on_closed(uv_work_t *work, int status)
{
	struct held *held = caa_container_of(work, struct held, work);

	(void)status;
	tell_release(held->daemon, &held->then_release, held->then_release != 0);
	free(held);
}

/* The last close of a perf event or a BPF link waits for the kernel, and this may be the last. */
static void discard(struct daemon *daemon, struct held *held, bool then_release)
{
	unlist(daemon, held);
	held->daemon = daemon;
	held->then_release = then_release ? held->bundle.id : 0;
	uv_queue_work(&daemon->loop, &held->work, close_on_worker, on_closed);
}

static struct held *hold(struct custody *custody, struct fd_bundle *bundle)
{
	AUTO_FREE struct held *held = calloc(1, sizeof(*held));

	if (!held)
		return NULL;
	held->bundle = *bundle;
	if (!index_add(&custody->bundles, held))
		return NULL;
	*bundle = (struct fd_bundle){ 0 };
	cds_list_add_tail(&held->link, &custody->all);
	return TAKE(held);
}

/* Segments and pidfds are paid for by their groups and processes. */
static void charge(struct daemon *daemon, struct held *held)
{
	if (held->bundle.kind == CONSUMER__KIND__KIND_COUNTER ||
	    held->bundle.kind == CONSUMER__KIND__KIND_BPF)
		quota_force(&held->receipt, &daemon->registry.quotas.administrators,
			    RESOURCE_DESCRIPTORS, held->bundle.fd_count);
}

void custody_receive(struct consumer_link *link, struct fd_bundle *bundle, bool is_whole)
{
	struct daemon *daemon = caa_container_of(link, struct daemon, consumer);
	struct held *held = find(&daemon->custody, bundle->id);
	uint64_t id = bundle->id;

	if (held)
		discard(daemon, held, false);
	held = is_whole ? hold(&daemon->custody, bundle) : NULL;
	if (held)
		charge(daemon, held);
	else
		log_warning(
			"there is no room for the descriptors of one of the consumer's sources");
	/*
	 * Its channel may have gone while it was being opened; at start, it can never be claimed.
	 */
	if (daemon->serving ? !registry_find_source(&daemon->registry, id) : !held) {
		fd_bundle_close(bundle);
		custody_release(daemon, id);
	}
}

bool custody_offer(struct daemon *daemon, uint64_t id)
{
	const struct held *held = find(&daemon->custody, id);

	if (held) {
		/* It may have a failed attempt under that ID. */
		tell_release(daemon, &id, 1);
		consumer_link_offer(&daemon->consumer, &held->bundle);
	}
	return held != NULL;
}

void custody_release(struct daemon *daemon, uint64_t id)
{
	struct held *held = find(&daemon->custody, id);

	if (held)
		discard(daemon, held, true);
	else
		tell_release(daemon, &id, 1);
}

void custody_release_later(struct daemon *daemon, uint64_t id, bool has_values)
{
	struct custody *custody = &daemon->custody;

	if (!(has_values ? array_append(&custody->retired, id)
			 : array_append(&custody->removed, id)))
		custody_release(daemon, id);
}

static void release_all(struct daemon *daemon, uint64_t *ids, size_t *count)
{
	size_t plain = 0;

	for (size_t i = 0; i < *count; i++) {
		if (find(&daemon->custody, ids[i]))
			custody_release(daemon, ids[i]);
		else
			ids[plain++] = ids[i];
	}
	tell_release(daemon, ids, plain);
	*count = 0;
}

void custody_release_pending(struct daemon *daemon, bool is_journalled)
{
	struct custody *custody = &daemon->custody;

	release_all(daemon, custody->removed.items, &custody->removed.count);
	if (is_journalled)
		release_all(daemon, custody->retired.items, &custody->retired.count);
}

bool custody_settle(struct daemon *daemon)
{
	bool found_unclaimed = false;
	struct held *held;
	struct held *next;

	cds_list_for_each_entry_safe (held, next, &daemon->custody.all, link) {
		const struct fd_bundle *bundle = &held->bundle;

		if (bundle->fd_count && bundle->fds[0] < 0) {
			drop(daemon, held);
		} else if (!registry_find_source(&daemon->registry, bundle->id)) {
			found_unclaimed = true;
			discard(daemon, held, true);
		}
	}
	return found_unclaimed;
}
