/*
 * Finds objects by a key inside them. It is libc's balanced tree and not a hash table, because
 * users choose the keys, and could choose ones that collide.
 */
#pragma once

#include <search.h>
#include <stdbool.h>
#include <stddef.h>

struct index {
	int (*compare)(const void *a, const void *b);
	void *root;
};

/* @like has the key, and nothing else needs to be set. */
static inline void *index_find(const struct index *index, const void *like)
{
	void **node = tfind(like, &index->root, index->compare);

	return node ? *node : NULL;
}

/* No other object may have its key. False if memory runs out. */
static inline bool index_add(struct index *index, void *object)
{
	return tsearch(object, &index->root, index->compare) != NULL;
}

/* Does nothing if @object was never added. */
static inline void index_remove(struct index *index, const void *object)
{
	if (index_find(index, object) == object)
		tdelete(object, &index->root, index->compare);
}

static inline void index_spare_object(void *object)
{
	(void)object;
}

/* Frees no object. */
static inline void index_clear(struct index *index)
{
	tdestroy(index->root, index_spare_object);
	index->root = NULL;
}
