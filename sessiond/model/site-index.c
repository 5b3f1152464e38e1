#include "sessiond/model/site-index.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "sessiond/model/program.h"

/* That take about as long as sorting does. */
#define FINDS_BEFORE_SORTING 16

/* Some bytes, read from their start or from their end. */
struct edge {
	const char *bytes;
	size_t length;
	bool backward;
};

struct range {
	const uint32_t *positions;
	size_t count;
};

static unsigned char byte_at(struct edge edge, size_t i)
{
	return edge.bytes[edge.backward ? edge.length - 1 - i : i];
}

static struct edge edge_of(const struct site *site, bool backward)
{
	return (struct edge){ site->name, strlen(site->name), backward };
}

/* 0 if @name begins with @edge. */
static int compare_with_edge(struct edge name, struct edge edge)
{
	for (size_t i = 0; i < edge.length; i++) {
		if (i == name.length)
			return -1;
		if (byte_at(name, i) != byte_at(edge, i))
			return COMPARE(byte_at(name, i), byte_at(edge, i));
	}
	return 0;
}

static int compare_starts(const void *a, const void *b, void *sites)
{
	return strcmp(((const struct site *)sites)[*(const uint32_t *)a].name,
		      ((const struct site *)sites)[*(const uint32_t *)b].name);
}

static int compare_ends(const void *left, const void *right, void *sites)
{
	struct edge a = edge_of((const struct site *)sites + *(const uint32_t *)left, true);
	struct edge b = edge_of((const struct site *)sites + *(const uint32_t *)right, true);
	int order = compare_with_edge(a, b);

	return order ? order : COMPARE(a.length, b.length);
}

int site_index_init(struct site_index *index, struct arena *arena, const struct site *sites,
		    size_t count)
{
	*index = (struct site_index){ sites, count, 0, arena_new(arena, uint32_t, count),
				      arena_new(arena, uint32_t, count) };
	return index->by_start && index->by_end ? 0 : -ENOMEM;
}

static void sort(struct site_index *index)
{
	const struct site *sites = index->sites;
	size_t count = index->count;

	for (uint32_t i = 0; i < count; i++)
		index->by_start[i] = index->by_end[i] = i;
	qsort_r(index->by_start, count, sizeof(uint32_t), compare_starts, (void *)sites);
	qsort_r(index->by_end, count, sizeof(uint32_t), compare_ends, (void *)sites);
}

/* How many of @sorted compare with @edge as less than @order. */
static size_t count_below(const struct site_index *index, const uint32_t *sorted, struct edge edge,
			  int order)
{
	size_t low = 0;

	for (size_t high = index->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct edge name = edge_of(&index->sites[sorted[middle]], edge.backward);

		if (compare_with_edge(name, edge) < order)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct range range_of(const struct site_index *index, struct edge edge)
{
	const uint32_t *sorted = edge.backward ? index->by_end : index->by_start;
	size_t first = count_below(index, sorted, edge, 0);

	return (struct range){ sorted + first, count_below(index, sorted, edge, 1) - first };
}

/* What is neither a star nor a backslash stands for itself. */
static struct range narrowest_range(const struct site_index *index, const char *pattern)
{
	const char *end = pattern + strlen(pattern);
	const char *tail = end;

	while (tail > pattern && tail[-1] != '*' && tail[-1] != '\\')
		tail--;

	struct range starts =
		range_of(index, (struct edge){ pattern, strcspn(pattern, "*\\"), false });
	struct range ends = range_of(index, (struct edge){ tail, end - tail, true });

	return starts.count <= ends.count ? starts : ends;
}

int site_index_find(struct site_index *index, const char *pattern, site_positions_t *found)
{
	struct range range = { .count = index->count };

	if (index->find_count == FINDS_BEFORE_SORTING)
		sort(index);
	if (index->find_count++ >= FINDS_BEFORE_SORTING)
		range = narrowest_range(index, pattern);

	/* Sorting more than this would take longer than trying the pattern on all. */
	bool takes_all = !range.positions || range.count > index->count / 8;
	size_t count = takes_all ? index->count : range.count;

	if (!array_reserve(found, count))
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++)
		found->items[found->count++] = takes_all ? i : range.positions[i];
	if (!takes_all)
		array_sort(found, array_compare_uint32);
	return 0;
}
