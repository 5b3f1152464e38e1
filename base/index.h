/*
 * An index finds objects by a key inside them, and lists them in the order of their keys. It is
 * libc's balanced tree and not a hash table, because users choose the keys, and could choose ones
 * that collide.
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

/* Gives the object that has its key already, or else @object. NULL if memory runs out. */
static inline void *index_find_or_add(struct index *index, void *object)
{
	void **node = tsearch(object, &index->root, index->compare);

	return node ? *node : NULL;
}

/* Does nothing if @object was never added. */
static inline void index_remove(struct index *index, const void *object)
{
	if (index_find(index, object) == object)
		tdelete(object, &index->root, index->compare);
}

struct index_visit {
	void (*visit)(void *object, void *context);
	void *context;
};

static inline void index_visit_node(const void *node, VISIT order, void *closure)
{
	const struct index_visit *visit = closure;

	if (order == postorder || order == leaf)
		visit->visit(*(void *const *)node, visit->context);
}

static inline void index_for_each(const struct index *index,
				  void (*visit)(void *object, void *context), void *context)
{
	twalk_r(index->root, index_visit_node, &(struct index_visit){ visit, context });
}

static inline void index_spare_object(void *object)
{
	(void)object;
}

/* Both empty it. The second frees no object. */
static inline void index_destroy(struct index *index, void (*destroy)(void *object))
{
	tdestroy(index->root, destroy);
	index->root = NULL;
}

static inline void index_clear(struct index *index)
{
	index_destroy(index, index_spare_object);
}
