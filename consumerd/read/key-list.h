/* The keys of one reply. Most of a channel's groups have the same ones, which travel just once. */
#pragma once

#include "base/array.h"
#include "consumerd/source/reading.h"

/* Zero is empty. */
struct key_list {
	ARRAY(Consumer__FieldKey *);

	/* A hash table of positions, plus 1. It may lack any key, which is then listed again. */
	uint32_t *buckets;
	size_t bucket_count;
};

/* Replaces the reading's keys with their slots and their numbers in @list. 0 or -ENOMEM. */
int key_list_take(struct key_list *list, Consumer__Reading *reading);
void key_list_clear(struct key_list *list);
