/* Arrays that grow. Their capacity follows from their length, so nothing has to store it. */
#pragma once

#include <errno.h>
#include <stdlib.h>

static inline size_t capacity_for(size_t length)
{
	if (length <= 16)
		return length ? 16 : 0;
	return (size_t)1 << (64 - __builtin_clzll(length - 1));
}

/* Makes room for @wanted elements in @array, which has @length. 0, or -ENOMEM with it unchanged. */
#define GROW(array, length, wanted)                                               \
	({                                                                        \
		int grow_err = 0;                                                 \
		if (!(array) || (wanted) > capacity_for(length)) {                \
			void *grown = reallocarray(array, capacity_for(wanted),   \
						   sizeof(__typeof__(*(array)))); \
			if (grown)                                                \
				(array) = grown;                                  \
			else                                                      \
				grow_err = -ENOMEM;                               \
		}                                                                 \
		grow_err;                                                         \
	})
