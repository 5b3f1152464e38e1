#include <urcu/urcu-memb.h> /* The hash table's header wants its flavour first. */

#include "consumerd/source/registry.h"

#include <errno.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

/*
 * ThreadSanitizer cannot see into liburcu, so these tell it of the order that liburcu provides:
 * what a thread does before it releases @object precedes what another does after it acquires it.
 */
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>

#define rcu_order_release(object) __tsan_release((void *)(object))
#define rcu_order_acquire(object) __tsan_acquire((void *)(object))

const char *__tsan_default_suppressions(void);

/*
 * It would see liburcu allocate and free, but not the atomics that hand that memory from one thread
 * to another. This hides the calls that liburcu itself makes to libc, and nothing of ours.
 */
const char *__tsan_default_suppressions(void)
{
	return "called_from_lib:liburcu-cds.so\n"
	       "called_from_lib:liburcu-memb.so\n";
}
#else
#define rcu_order_release(object) ((void)(object))
#define rcu_order_acquire(object) ((void)(object))
#endif

#define FIRST_BUCKET_COUNT 1024

struct registry {
	uv_loop_t *loop;
	struct cds_lfht *table;

	/*
	 * One worker at a time destroys sources. However slow that is, the others stay free for
	 * reads, and all that were retired meanwhile share the next grace period.
	 */
	uv_work_t reaper;
	struct source *reaping; /* the reaper's, while it is not NULL */
	struct source *retired;
};

/* sessiond hands out IDs in sequence, which spreads them over the buckets as they are. */
static unsigned long hash_id(uint64_t id)
{
	return (unsigned long)id;
}

static struct source *source_of(struct cds_lfht_node *node)
{
	return node ? caa_container_of(node, struct source, node) : NULL;
}

static int has_id(struct cds_lfht_node *node, const void *id)
{
	rcu_order_acquire(node);
	return source_of(node)->id == *(const uint64_t *)id;
}

/* Inside a read-side critical section. */
static struct source *find(const struct registry *registry, uint64_t id)
{
	struct cds_lfht_iter iterator;

	cds_lfht_lookup(registry->table, hash_id(id), has_id, &id, &iterator);
	return source_of(cds_lfht_iter_get_node(&iterator));
}

struct registry *registry_new(uv_loop_t *loop)
{
	AUTO_FREE struct registry *registry = malloc(sizeof(*registry));

	if (!registry)
		return NULL;
	*registry = (struct registry){
		.loop = loop,
		.reaper.data = registry,
		.table = cds_lfht_new_flavor(FIRST_BUCKET_COUNT, FIRST_BUCKET_COUNT, 0,
					     CDS_LFHT_AUTO_RESIZE | CDS_LFHT_ACCOUNTING,
					     &urcu_memb_flavor, NULL),
	};
	if (!registry->table)
		return NULL;
	urcu_memb_register_thread();
	return TAKE(registry);
}

void registry_free(struct registry *registry)
{
	cds_lfht_destroy(registry->table, NULL);
	urcu_memb_unregister_thread();
	free(registry);
}

static void reap(uv_work_t *work)
{
	const struct registry *registry = work->data;

	urcu_memb_synchronize_rcu();
	rcu_order_acquire(registry);
	for (struct source *source = registry->reaping, *next; source; source = next) {
		next = source->next_retired;
		source_destroy(source);
	}
}

static void start_reaper(uv_work_t *work, int status)
{
	struct registry *registry = work->data;

	(void)status;
	registry->reaping = TAKE(registry->retired);
	if (registry->reaping)
		uv_queue_work(registry->loop, work, reap, start_reaper);
}

void registry_discard(struct registry *registry, struct source *source)
{
	source->next_retired = registry->retired;
	registry->retired = source;
	if (!registry->reaping)
		start_reaper(&registry->reaper, 0);
}

int registry_add(struct registry *registry, uint64_t id, struct source *source)
{
	source->id = id;
	pthread_mutex_init(&source->lock, NULL);
	cds_lfht_node_init(&source->node);
	rcu_order_release(&source->node);
	urcu_memb_read_lock();
	bool added = cds_lfht_add_unique(registry->table, hash_id(id), has_id, &id,
					 &source->node) == &source->node;

	urcu_memb_read_unlock();
	if (added)
		return 0;
	registry_discard(registry, source);
	return -EEXIST;
}

/* Inside a read-side critical section. */
static void retire(struct registry *registry, struct source *source)
{
	cds_lfht_del(registry->table, &source->node);
	registry_discard(registry, source);
}

struct source *registry_find(struct registry *registry, uint64_t id)
{
	urcu_memb_read_lock();
	struct source *source = find(registry, id);

	urcu_memb_read_unlock();
	return source;
}

void registry_remove(struct registry *registry, uint64_t id)
{
	urcu_memb_read_lock();
	struct source *source = find(registry, id);

	if (source)
		retire(registry, source);
	urcu_memb_read_unlock();
}

void registry_clear(struct registry *registry)
{
	struct cds_lfht_iter iterator;

	urcu_memb_read_lock();
	for (cds_lfht_first(registry->table, &iterator); cds_lfht_iter_get_node(&iterator);
	     cds_lfht_next(registry->table, &iterator))
		retire(registry, source_of(cds_lfht_iter_get_node(&iterator)));
	urcu_memb_read_unlock();
}

int registry_for_each(struct registry *registry,
		      int (*visit)(void *context, const struct source *source), void *context)
{
	struct cds_lfht_iter iterator;
	int err = 0;

	urcu_memb_read_lock();
	for (cds_lfht_first(registry->table, &iterator); !err && cds_lfht_iter_get_node(&iterator);
	     cds_lfht_next(registry->table, &iterator))
		err = visit(context, source_of(cds_lfht_iter_get_node(&iterator)));
	urcu_memb_read_unlock();
	return err;
}

void registry_visit(struct registry *registry, const uint64_t *ids, size_t count,
		    source_visitor *visit, void *context)
{
	/* For each call, because libuv has no hook for the start and the end of its workers. */
	urcu_memb_register_thread();
	for (size_t i = 0; i < count; i++) {
		urcu_memb_read_lock();
		struct source *source = find(registry, ids[i]);

		if (source)
			pthread_mutex_lock(&source->lock);
		visit(source, ids[i], context);
		if (source)
			pthread_mutex_unlock(&source->lock);
		rcu_order_release(registry);
		urcu_memb_read_unlock();
	}
	urcu_memb_unregister_thread();
}
