/* A growing array of objects that it owns: what every public set is made of. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct list {
	void **items;
	size_t count;
	size_t capacity;
};

/* After this succeeds, list_push() cannot fail, so nothing is ever made and then left ownerless. */
static inline bool list_reserve(struct list *list, size_t extra)
{
	if (extra <= list->capacity - list->count)
		return true;
	size_t capacity = 2 * list->count + extra;
	void **items = reallocarray(list->items, capacity, sizeof(*items));

	if (!items)
		return false;
	list->items = items;
	list->capacity = capacity;
	return true;
}

/* False for NULL, which is what a constructor gives without memory. */
static inline bool list_push(struct list *list, void *item)
{
	if (item)
		list->items[list->count++] = item;
	return item;
}

static inline void *list_at(const struct list *list, uint64_t index)
{
	return index < list->count ? list->items[index] : NULL;
}

#define list_release(list, destroy)                           \
	do {                                                  \
		for (size_t i_ = 0; i_ < (list)->count; i_++) \
			destroy((list)->items[i_]);           \
		free((list)->items);                          \
	} while (0)
