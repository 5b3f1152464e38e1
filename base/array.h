/* Growable arrays. Zero is empty; free() the items. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ARRAY(type)              \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument */
#define array_for_each(item, array)                              \
	for (__typeof__(*(array)->items) *item = (array)->items; \
	     item && item < (array)->items + (array)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Room for @more items beyond the count. */
#define array_reserve(array, more)                                                \
	((array)->capacity - (array)->count >= (more) ||                          \
	 array_grow(&(array)->items, &(array)->capacity, (array)->count + (more), \
		    sizeof(__typeof__(*(array)->items))))

#define array_append(array, ...) \
	(array_reserve(array, 1) && ((array)->items[(array)->count++] = (__VA_ARGS__), true))

#define array_sort(array, compare)                                                            \
	array_sort_items((array)->items, (array)->count, sizeof(__typeof__(*(array)->items)), \
			 compare)

/* Below 0, 0 or above 0, for a comparison function. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

int array_compare_uint32(const void *a, const void *b);

/* One pass if they are in order already, as they often are. */
void array_sort_items(void *items, size_t count, size_t item_size,
		      int (*compare)(const void *, const void *));

bool array_grow(void *items, size_t *capacity, size_t needed, size_t item_size);
