#include "consumerd/tracer/links.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "base/scoped.h"
#include "consumerd/grow.h"
#include "consumerd/tracer/attach.h"
#include "consumerd/tracer/program.h"
#include "proto/segment.h"

static void link_close(const struct link *link)
{
	if (link->fd >= 0)
		close(link->fd);
	if (link->program >= 0)
		close(link->program);
}

void links_release(struct links *links)
{
	for (size_t i = 0; i < links->count; i++)
		link_close(&links->items[i]);
	free(links->items);
	*links = (struct links){ 0 };
}

int links_add(struct links *links, struct link link)
{
	if (GROW(links->items, links->count, links->count + 1)) {
		link_close(&link);
		return -ENOMEM;
	}
	links->items[links->count++] = link;
	return 0;
}

void links_want(struct links *links, uint64_t hook)
{
	for (size_t i = 0; i < links->count; i++)
		links->items[i].is_wanted |= links->items[i].hook == hook;
}

struct link *links_find(const struct links *links, uint64_t hook, uint64_t point)
{
	for (size_t i = 0; i < links->count; i++)
		if (links->items[i].hook == hook && links->items[i].point == point)
			return &links->items[i];
	return NULL;
}

static bool is_taken(const struct links *links, uint32_t index)
{
	for (size_t i = 0; i < links->count; i++)
		if (links->items[i].index == index)
			return true;
	return false;
}

uint32_t links_take_index(const struct links *links, struct store *store)
{
	uint32_t index;

	do
		index = store->header->next_index++ % LINK_INDEX_COUNT;
	while (is_taken(links, index));
	store->header->links[index].digest = 0;
	store->header->links[index].misses = 0;
	return index;
}

/* The kernel does not say on which CPU. */
static void count_misses(const struct link *link, struct store *store)
{
	uint64_t *counted = &store->header->links[link->index].misses;
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	if (bpf_obj_get_info_by_fd(link->program, &info, &size) ||
	    info.recursion_misses <= *counted)
		return;
	__atomic_fetch_add(&store_cell(store, DROP_KERNEL_MISS, 0)->value,
			   info.recursion_misses - *counted, __ATOMIC_RELAXED);
	*counted = info.recursion_misses;
}

void links_count_misses(const struct links *links, struct store *store)
{
	for (size_t i = 0; i < links->count; i++)
		count_misses(&links->items[i], store);
}

/* Deleting a jump waits for a grace period, and replacing it does not. */
static void silence(const struct link *link, const struct store *store)
{
	struct fault fault;
	AUTO_CLOSE int idle = program_idle(attach_program_type(link->jumps), &fault);

	if (idle < 0 || bpf_map_update_elem(store->maps[link->jumps], &link->index, &idle, BPF_ANY))
		bpf_map_delete_elem(store->maps[link->jumps], &link->index);
}

void links_retire(struct links *links, struct store *store, struct links *retired)
{
	size_t kept = 0;

	for (size_t i = 0; i < links->count; i++) {
		struct link link = links->items[i];

		if (link.is_wanted) {
			links->items[kept++] = link;
			continue;
		}
		store->header->links[link.index].digest = 0;
		if (link.jumps < MAP_COUNT)
			silence(&link, store);
		count_misses(&link, store);

		/* Without memory it is closed at once, which is only slower. */
		(void)links_add(retired, link);
	}
	links->count = kept;
}
