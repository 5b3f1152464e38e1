#include "libctl/event/child-table.h"

#include <string.h>
#include <sys/param.h>

#include "libctl/event/image.h"

/* In place of a count of holds. */
#define BEING_REUSED UINT64_MAX

/* So that values of nearly one length fit in each other's room. */
#define ROOM_STEP 16

static IN_DATA struct pool pool;
static IN_DATA struct tally_child *first;

struct tally_child *children_first(void)
{
	return LOAD(first);
}

bool child_hold(struct tally_child *child)
{
	for (uint64_t holds = PEEK(child->holds); holds != BEING_REUSED;)
		if (__atomic_compare_exchange_n(&child->holds, &holds, holds + 1, false,
						__ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			return true;
	return false;
}

void tally_child_release(struct tally_child *child)
{
	if (child)
		__atomic_fetch_sub(&child->holds, 1, __ATOMIC_RELEASE);
}

static struct tally_child *child_of(struct interned *entry)
{
	return (struct tally_child *)((char *)entry - offsetof(struct tally_child, entry));
}

/* Whether the daemon has all that it was told, and a gauge's value is withdrawn. */
static bool is_spent(const struct tally_child *child)
{
	if (child->instrument->kind != TALLY_INSTRUMENT_GAUGE)
		return !LOAD(child->own->number);
	return LOAD(child->is_removed) && (LOAD(child->own->announced) || !LOAD(image.first_epoch));
}

struct search {
	struct tally_instrument *instrument;
	const char *values;
	size_t size;
	uint64_t path;

	/* The deepest, since more searches pass those above it. */
	struct tally_child *reusable;
};

static struct tally_child *find(struct search *search)
{
	uint64_t path = search->path;

	search->reusable = NULL;
	for (struct interned *entry = LOAD(search->instrument->children); entry;
	     entry = LOAD(*intern_step(entry, &path))) {
		struct tally_child *child = child_of(entry);

		if (PEEK(child->digest) == (uint32_t)search->path && child_hold(child)) {
			if (intern_has(entry, search->values, search->size))
				return child;
			tally_child_release(child);
		}
		if (!PEEK(child->holds) && child->room >= search->size && is_spent(child))
			search->reusable = child;
	}
	return NULL;
}

static void give_values(struct tally_child *child, const struct search *search)
{
	size_t label_count = child->instrument->label_count;
	const char *value = memcpy(child->labels + label_count, search->values, search->size);

	child->entry.bytes = value;
	child->entry.size = search->size;
	for (size_t i = 0; i < label_count; i++, value += strlen(value) + 1)
		child->labels[i].as_string = value;
	STORE(child->digest, (uint32_t)search->path);
	STORE(child->holds, 1);
}

static struct tally_child *reuse(const struct search *search)
{
	struct tally_child *child = search->reusable;

	if (!child || !__atomic_compare_exchange_n(&child->holds, &(uint64_t){ 0 }, BEING_REUSED,
						   false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
		return NULL;
	/* Another thread may have held it since the search. */
	if (!is_spent(child)) {
		STORE(child->holds, 0);
		/* children_catch_up() may have passed it by meanwhile. */
		STORE(image.children_are_current, false);
		return NULL;
	}
	*child->own = (struct own_state){ 0 };
	STORE(child->is_removed, false);
	give_values(child, search);
	return child;
}

static struct tally_child *append(const struct search *search)
{
	struct tally_instrument *instrument = search->instrument;
	size_t head =
		sizeof(struct tally_child) + instrument->label_count * sizeof(union tally_value);
	size_t room = roundup(search->size, ROOM_STEP);
	struct tally_child *child = pool_take(&pool, head + room, _Alignof(struct tally_child));
	struct own_state *own = instrument->is_inherited
					? pool_take(&pool, sizeof(*own), sizeof(uint64_t))
					: pool_take_private(sizeof(*own));

	if (!child || !own)
		return NULL;
	child->instrument = instrument;
	child->own = own;
	child->room = room;
	give_values(child, search);

	struct interned *entry =
		intern(&instrument->children, child->entry.bytes, search->size, &child->entry);

	/* If the hold fails, a fork has cut its reuse short, and it is never reused again. */
	if (entry != &child->entry) {
		child_hold(child_of(entry));
		return child_of(entry);
	}
	while (!__atomic_compare_exchange_n(&first, &child->next, child, false, __ATOMIC_SEQ_CST,
					    __ATOMIC_ACQUIRE))
		continue;
	return child;
}

struct tally_child *child_get(struct tally_instrument *instrument, const char *values, size_t size,
			      bool *is_new)
{
	struct search search = { instrument, values, size, intern_path(values, size), NULL };
	struct tally_child *child = find(&search);
	struct image_lock lock;

	*is_new = !child;
	if (child)
		return child;
	if (image_is_frozen() || !image_lock(&lock))
		return append(&search);
	/* Or two threads could give the same values a child each. */
	child = find(&search) ?: reuse(&search) ?: append(&search);
	image_unlock(&lock);
	return child;
}
