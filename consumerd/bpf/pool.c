#include "consumerd/bpf/pool.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/scoped.h"
#include "consumerd/bpf/kernel.h"
#include "proto/fine-buckets.h"

/* A record has a cell on every CPU, so a machine with many has room for fewer buckets. */
#define MOST_RECORDS_PER_KEY 6
#define FEWEST_RECORDS_PER_KEY 2
#define CELLS_PER_KEY 256

/* For lost races, for series that the channel turns out to refuse, and for the highest ranks. */
#define RECORD_SLACK 3072
#define RECORDS_PER_HIGH_RANK 384

/* The heap has the largest size for each record, and this for each key's series. */
#define BLOCKS_PER_RECORD (ROW_OFFSET + ROW_BLOCKS)
#define BLOCKS_PER_KEY 12

static void set_limits(union usage limits[RANK_COUNT], uint32_t cpu_count, uint32_t key_count)
{
	uint32_t per_key =
		MIN(MAX(CELLS_PER_KEY / cpu_count, FEWEST_RECORDS_PER_KEY), MOST_RECORDS_PER_KEY);
	uint32_t all = per_key * key_count + RECORD_SLACK;
	uint32_t known = all - 2 * RECORDS_PER_HIGH_RANK;
	uint32_t admitted = known - MAX(all / 4, key_count);

	limits[RANK_HEAD].records = all;
	limits[RANK_FIRST].records = all - RECORDS_PER_HIGH_RANK;
	limits[RANK_KNOWN].records = known;
	limits[RANK_ADMITTED].records = admitted;
	limits[RANK_NEW].records = MAX(admitted / 2, MIN(key_count + key_count / 8, admitted));
	for (enum rank rank = 0; rank < RANK_COUNT; rank++)
		limits[rank].blocks =
			limits[rank].records * BLOCKS_PER_RECORD + key_count * BLOCKS_PER_KEY;
}

int pool_init(struct pool *pool, uint32_t cpu_count, uint32_t key_count)
{
	*pool = (struct pool){ .cpu_count = cpu_count, .root_bits = 10, .map = -1 };
	set_limits(pool->limits, cpu_count, key_count);
	while (1U << pool->root_bits < pool->limits[RANK_HEAD].records)
		pool->root_bits++;

	union usage all = pool->limits[RANK_HEAD];

	pool->record_roots_offset = ROOTS_OFFSET + (1U << pool->root_bits) / LINKS_PER_BLOCK;
	pool->heap_offset = pool->record_roots_offset + (1U << pool->root_bits) / LINKS_PER_BLOCK;
	pool->stripes_offset = roundup(pool->heap_offset + all.blocks, BLOCKS_PER_LINE);
	pool->stripe_size =
		roundup(all.records + 1 + OWN_ROWS_PER_CPU * ROW_BLOCKS, BLOCKS_PER_LINE);

	uint64_t area_size = pool->stripes_offset + (uint64_t)cpu_count * pool->stripe_size;

	pool->area_size = (uint32_t)area_size;
	return FIRST_AREA + 2 * area_size > INT32_MAX ? -ENOMEM : 0;
}

static uint32_t count_blocks(const struct pool *pool)
{
	return FIRST_AREA + 2 * pool->area_size;
}

void pool_release(struct pool *pool)
{
	if (pool->control)
		munmap(pool->control, (size_t)count_blocks(pool) * BLOCK_SIZE);
	auto_close(&pool->map);
}

int pool_open(struct pool *pool)
{
	bool is_new = pool->map < 0;

	if (is_new)
		pool->map = map_new_shared("tally_pool", BLOCK_SIZE, count_blocks(pool));
	if (pool->map < 0)
		return pool->map;

	struct control *control = map_memory(pool->map, (size_t)count_blocks(pool) * BLOCK_SIZE);

	pool->control = control;
	if (!control)
		return -errno;
	if (!is_new)
		return 0;
	memcpy(control->limits, pool->limits, sizeof(control->limits));
	memcpy(control->column_guesses, fine_column_guesses, sizeof(control->column_guesses));
	memcpy(control->column_ends, fine_column_ends, sizeof(control->column_ends));

	/* Any process can choose the values that are hashed. */
	return getrandom(&control->seed, sizeof(control->seed), GRND_INSECURE) < 0 ? -errno : 0;
}

static int visit_trie(const struct pool *pool, const uint32_t *root, node_visitor *visit,
		      void *context)
{
	const uint32_t *pending[TRIE_DEPTH * TRIE_CHILDREN];
	size_t count = 1;
	int err = 0;

	for (pending[0] = root; count && !err;) {
		uint32_t position = __atomic_load_n(pending[--count], __ATOMIC_ACQUIRE);
		struct node *node = pool_at(pool, position);

		if (!position)
			continue;
		for (size_t i = 0; i < TRIE_CHILDREN; i++)
			pending[count++] = &node->children[i];
		err = visit(node, context);
	}
	return err;
}

static int visit_tries(const struct pool *pool, uint32_t position, node_visitor *visit,
		       void *context)
{
	const uint32_t *roots = pool_at(pool, position);
	int err = 0;

	for (uint32_t i = 0; !err && i < 1U << pool->root_bits; i++)
		if (__atomic_load_n(&roots[i], __ATOMIC_RELAXED))
			err = visit_trie(pool, &roots[i], visit, context);
	return err;
}

int pool_visit_series(const struct pool *pool, uint64_t epoch, node_visitor *visit, void *context)
{
	return visit_tries(pool, pool_area(pool, epoch) + ROOTS_OFFSET, visit, context);
}

int pool_visit_records(const struct pool *pool, uint64_t epoch, node_visitor *visit, void *context)
{
	return visit_tries(pool, pool_area(pool, epoch) + pool->record_roots_offset, visit,
			   context);
}

static uint64_t *words_of(const struct node *series)
{
	return (uint64_t *)(series + 1);
}

static struct node *head_of(const struct pool *pool, const struct node *series)
{
	return pool_at(pool, (uint32_t)words_of(series)[0]);
}

uint64_t pool_schema_id(const struct pool *pool, const struct node *series)
{
	return head_of(pool, series)->key;
}

const uint8_t *pool_identity(const struct node *series, uint8_t identity[WIDE_IDENTITY_SIZE])
{
	if (series->word_count == 1)
		return NULL;
	memset(identity, 0, WIDE_IDENTITY_SIZE);
	return memcpy(identity, words_of(series), MIN(series->word_count * 8, WIDE_IDENTITY_SIZE));
}

/* As FUNCTION_FOLLOW does. */
static uint32_t follow(const struct pool *pool, uint32_t area, uint64_t key, uint32_t fresh)
{
	uint32_t *link =
		(uint32_t *)pool_at(pool, area + ROOTS_OFFSET) + (key >> (64 - pool->root_bits));

	for (unsigned int depth = 0; depth < TRIE_DEPTH; depth++) {
		uint32_t position = 0;

		if (__atomic_compare_exchange_n(link, &position, fresh, false, __ATOMIC_SEQ_CST,
						__ATOMIC_SEQ_CST))
			return fresh;

		struct node *node = pool_at(pool, position);

		if (node->key == key)
			return position;
		link = &node->children[(key >> 2 * depth) % TRIE_CHILDREN];
	}
	return 0;
}

/* The position of the same series in @area, or 0. Without @head, it is a head itself. */
static uint32_t find_or_copy(const struct pool *pool, const struct node *series, uint32_t area,
			     uint32_t head)
{
	union usage *usage = pool_at(pool, area);
	uint32_t size = 1 + howmany(series->word_count, WORDS_PER_BLOCK);
	uint32_t limit = pool->limits[RANK_KNOWN].blocks - size;
	uint32_t position = follow(pool, area, series->key, 0);

	if (position || __atomic_load_n(&usage->blocks, __ATOMIC_RELAXED) > limit)
		return position;

	uint32_t offset = (uint32_t)__atomic_fetch_add(&usage->word, size, __ATOMIC_RELAXED);

	if (offset > limit)
		return 0;
	position = area + pool->heap_offset + offset;

	struct node *copy = pool_at(pool, position);

	copy->key = series->key;
	copy->rank = head ? RANK_KNOWN : RANK_HEAD;
	copy->word_count = series->word_count;
	memcpy(words_of(copy), words_of(series), series->word_count * sizeof(uint64_t));
	words_of(copy)[0] = head ?: position;
	return follow(pool, area, series->key, position);
}

void pool_keep_series(const struct pool *pool, const struct node *series, uint64_t epoch)
{
	uint32_t area = pool_area(pool, epoch);
	uint32_t head = find_or_copy(pool, head_of(pool, series), area, 0);
	uint32_t position = head ? find_or_copy(pool, series, area, head) : 0;
	struct node *kept = pool_at(pool, position);
	uint16_t *first_count = &((struct node *)pool_at(pool, head))->first_series_count;

	if (!position || kept->rank >= RANK_FIRST)
		return;

	bool is_first = __atomic_load_n(first_count, __ATOMIC_RELAXED) < FIRST_SERIES_PER_SCHEMA;

	__atomic_store_n(&kept->rank, is_first ? RANK_FIRST : RANK_KNOWN, __ATOMIC_RELAXED);
	if (is_first)
		__atomic_fetch_add(first_count, 1, __ATOMIC_RELAXED);
}

static union usage load_usage(const struct pool *pool, uint64_t epoch)
{
	const union usage *usage = pool_at(pool, pool_area(pool, epoch));

	return (union usage){ .word = __atomic_load_n(&usage->word, __ATOMIC_RELAXED) };
}

bool pool_is_short(const struct pool *pool, uint64_t epoch)
{
	union usage usage = load_usage(pool, epoch);

	return usage.records > pool->limits[RANK_NEW].records / 2 ||
	       usage.blocks > pool->limits[RANK_NEW].blocks / 2;
}

static void zero_blocks(const struct pool *pool, uint32_t position, uint32_t count)
{
	memset(pool_at(pool, position), 0, (size_t)count * BLOCK_SIZE);
}

void pool_wipe(const struct pool *pool, uint64_t epoch)
{
	union usage all = pool->limits[RANK_HEAD];
	union usage used = load_usage(pool, epoch);
	uint32_t area = pool_area(pool, epoch);

	zero_blocks(pool, area + ROOTS_OFFSET,
		    pool->heap_offset - ROOTS_OFFSET + MIN(used.blocks, all.blocks));
	for (uint32_t cpu = 0; cpu < pool->cpu_count; cpu++) {
		uint32_t stripe = area + pool->stripes_offset + cpu * pool->stripe_size;

		zero_blocks(pool, stripe, MIN(used.records, all.records));
		zero_blocks(pool, stripe + all.records, pool->stripe_size - all.records);
	}
	__atomic_store_n(&((union usage *)pool_at(pool, area))->word, 0, __ATOMIC_RELEASE);
}
