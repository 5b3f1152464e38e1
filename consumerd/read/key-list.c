#include "consumerd/read/key-list.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/scoped.h"

/* Users choose the keys, and could choose ones that collide. That only makes the list longer. */
#define MOST_PROBES 16

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

static uint64_t hash_key(const Consumer__FieldKey *key)
{
	uint64_t hash = mix(key->kind, key->highest);
	uint64_t tail = 0;
	size_t i = 0;

	for (uint64_t word; i + sizeof(word) <= key->text.len; i += sizeof(word)) {
		memcpy(&word, key->text.data + i, sizeof(word));
		hash = mix(hash, word);
	}
	for (; i < key->text.len; i++)
		tail = tail << 8 | key->text.data[i];
	return mix(mix(hash, tail), key->text.len);
}

static bool are_equal(ProtobufCBinaryData a, ProtobufCBinaryData b)
{
	return a.len == b.len && (!a.len || memcmp(a.data, b.data, a.len) == 0);
}

/* The labels too, or one group's corrupt record could stand for the others' sound ones. */
static bool is_same(const Consumer__FieldKey *a, const Consumer__FieldKey *b)
{
	return a->schema == b->schema && a->kind == b->kind && a->name_length == b->name_length &&
	       a->lowest == b->lowest && a->highest == b->highest &&
	       a->is_overflow == b->is_overflow && a->has_real_bounds == b->has_real_bounds &&
	       a->above == b->above && a->up_to == b->up_to && are_equal(a->text, b->text) &&
	       are_equal(a->labels, b->labels);
}

/* The bucket that has @key, or an empty one for it, or NULL. */
static uint32_t *find_bucket(const struct key_list *list, const Consumer__FieldKey *key)
{
	uint64_t hash = hash_key(key);

	for (size_t probe = 0; probe < MOST_PROBES; probe++) {
		uint32_t *bucket = &list->buckets[(hash + probe) & (list->bucket_count - 1)];

		if (!*bucket || is_same(list->items[*bucket - 1], key))
			return bucket;
	}
	return NULL;
}

static int make_room(struct key_list *list)
{
	if (!array_reserve(list, 1))
		return -ENOMEM;
	if (list->count < list->bucket_count / 2)
		return 0;

	size_t bucket_count = array_implied_capacity(4 * list->count + 1);
	uint32_t *buckets = calloc(bucket_count, sizeof(*buckets));

	if (!buckets)
		return -ENOMEM;
	free(list->buckets);
	list->buckets = buckets;
	list->bucket_count = bucket_count;
	for (size_t i = 0; i < list->count; i++) {
		uint32_t *bucket = find_bucket(list, list->items[i]);

		if (bucket)
			*bucket = i + 1;
	}
	return 0;
}

/* Takes *@key if it is new. There has to be room. */
static uint32_t number_of(struct key_list *list, Consumer__FieldKey **key, uint32_t guess)
{
	if (guess < list->count && is_same(list->items[guess], *key))
		return guess;

	uint32_t *bucket = find_bucket(list, *key);

	if (bucket && *bucket)
		return *bucket - 1;
	(*key)->slot = 0;
	list->items[list->count++] = TAKE(*key);
	if (bucket)
		*bucket = list->count;
	return list->count - 1;
}

int key_list_take(struct key_list *list, Consumer__Reading *reading)
{
	size_t count = reading->n_keys;

	if (!count)
		return 0;
	reading->key_slots = calloc(count, sizeof(uint32_t));
	reading->key_numbers = calloc(count, sizeof(uint32_t));
	if (!reading->key_slots || !reading->key_numbers)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		if (make_room(list))
			return -ENOMEM;
		reading->key_slots[i] = reading->keys[i]->slot;
		/* Processes of one program tend to make their keys in the same order. */
		reading->key_numbers[i] =
			number_of(list, &reading->keys[i], i ? reading->key_numbers[i - 1] + 1 : 0);
		free(TAKE(reading->keys[i]));
	}
	free(TAKE(reading->keys));
	reading->n_keys = 0;
	reading->n_key_slots = reading->n_key_numbers = count;
	return 0;
}

void key_list_clear(struct key_list *list)
{
	array_destroy(list, free);
	free(list->buckets);
	*list = (struct key_list){ 0 };
}
