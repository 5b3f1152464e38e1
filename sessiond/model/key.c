#include "sessiond/model/key.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/scoped.h"
#include "proto/segment.h"

static int compare_texts(const void *a, const void *b)
{
	return strcmp(((const struct key *)a)->text, ((const struct key *)b)->text);
}

void keys_init(struct keys *keys, uint32_t limit, struct account *account)
{
	*keys = (struct keys){ .limit = limit, .by_text.compare = compare_texts };
	metric_table_init(&keys->table, account);
}

static void key_free(void *key)
{
	free(((struct key *)key)->note);
	cells_clear(&((struct key *)key)->shared_details);
	free(key);
}

void keys_destroy(struct keys *keys)
{
	quota_refund(&keys->receipt);
	quota_refund(&keys->journal_receipt);
	index_destroy(&keys->by_text, key_free);
	free(keys->all.items);
	free(keys->fixed.items);
	metric_table_destroy(&keys->table);
}

struct key *keys_find(const struct keys *keys, const char *text)
{
	return index_find(&keys->by_text, &(struct key){ .text = text });
}

struct key *keys_find_slot(const struct keys *keys, uint32_t slot)
{
	uint32_t position = slot - SEGMENT_FIRST_FIXED_SLOT;

	return position < keys->fixed.count ? keys->fixed.items[position] : NULL;
}

static uint64_t journal_bytes(const char *text)
{
	return JOURNAL_BYTES_PER_KEY + strlen(text);
}

static bool has_room(struct keys *keys, bool is_full, size_t new_count, uint64_t bytes)
{
	struct account *account = keys->table.account;

	if (!is_full && (!new_count || (!quota_check(account, RESOURCE_KEYS, new_count) &&
					!quota_check(account, RESOURCE_JOURNAL, bytes))))
		return true;
	keys->drop_reason = is_full ? DROP_MAP_FULL : DROP_QUOTA;
	return false;
}

/* @like has the part and its spelling. NULL if memory runs out. */
static struct key *add_key(struct keys *keys, const struct metric *metric, const char *values,
			   struct key like)
{
	struct channel_metric *owner = metric_table_get(&keys->table, metric);
	size_t size = strlen(like.text) + 1;
	AUTO_FREE struct key *key = malloc(sizeof(*key) + size);

	if (!owner || !key || !array_reserve(&keys->all, 1))
		return NULL;
	*key = like;
	key->index = keys->all.count;
	key->text = memcpy(key + 1, like.text, size);
	key->series = metric_table_get_series(&keys->table, owner, values);
	if (!key->series || !index_add(&keys->by_text, key))
		return NULL;
	quota_force(&keys->receipt, keys->table.account, RESOURCE_KEYS, 1);
	quota_force(&keys->journal_receipt, keys->table.account, RESOURCE_JOURNAL,
		    journal_bytes(key->text));
	return keys->all.items[keys->all.count++] = TAKE(key);
}

int keys_restore(struct keys *keys, const struct metric *metric, const char *values,
		 struct key_part part, struct key **key)
{
	char text[KEY_SIZE];
	size_t length = key_spell_series(text, metric, values);

	if (length > LIMIT_KEY_LENGTH || (unsigned int)part.type >= SERIES_PART_COUNT ||
	    !metric_has_part(metric, part.type))
		return -EBADMSG;
	key_spell_part(text, length, part);
	if (keys_find(keys, text))
		return -EBADMSG;
	*key = add_key(keys, metric, values,
		       (struct key){ .part = part, .text = text, .series_length = length });
	return *key ? 0 : -ENOMEM;
}

int keys_admit_fixed(struct keys *keys, const char *text, struct key **key)
{
	struct parsed_key parsed;

	*key = keys_find(keys, text);
	if (*key && (*key)->slot)
		return 0;
	if (!has_room(keys, keys->fixed.count == keys->limit, !*key, journal_bytes(text)))
		return -ENOSPC;
	if (!array_reserve(&keys->fixed, 1))
		return -ENOMEM;
	if (!*key) {
		key_parse(&parsed, text);
		*key = add_key(keys, &parsed.metric, parsed.values,
			       (struct key){ .text = text, .series_length = strlen(text) });
	}
	if (!*key)
		return -ENOMEM;
	(*key)->slot = SEGMENT_FIRST_FIXED_SLOT + keys->fixed.count;
	keys->fixed.items[keys->fixed.count++] = *key;
	return 0;
}

int keys_admit_series(struct keys *keys, const struct metric *metric, const char *values,
		      struct key_part bucket, struct key *admitted[SERIES_PART_COUNT])
{
	char texts[SERIES_PART_COUNT][KEY_SIZE];
	struct key missing[SERIES_PART_COUNT];
	size_t length = key_spell_series(texts[0], metric, values);
	size_t count = 0;
	uint64_t bytes = 0;

	if (length > LIMIT_KEY_LENGTH)
		return -ENAMETOOLONG;
	/* A histogram's count and sum get their indices before its first bucket. */
	for (enum series_part type = SERIES_PART_COUNT; type-- > 0;) {
		struct key_part part =
			type == PART_BUCKET ? bucket : (struct key_part){ type, 0, 0 };
		char *text = texts[count];

		admitted[type] = NULL;
		if (!metric_has_part(metric, type))
			continue;
		key_spell_part(memmove(text, texts[0], length), length, part);
		admitted[type] = keys_find(keys, text);
		if (admitted[type])
			continue;
		missing[count++] =
			(struct key){ .part = part, .text = text, .series_length = length };
		bytes += journal_bytes(text);
	}
	if (count && !has_room(keys, keys->all.count + count > keys->limit, count, bytes))
		return -ENOSPC;
	for (size_t i = 0; i < count; i++) {
		admitted[missing[i].part.type] = add_key(keys, metric, values, missing[i]);
		if (!admitted[missing[i].part.type])
			return -ENOMEM;
	}
	return 0;
}

void key_note_fall(struct key *key)
{
	struct metric *metric = &key->series->owner->metric;

	key->has_fallen = true;
	if (metric->kind == METRIC_COUNTER && !metric->label_count)
		metric->kind = METRIC_GAUGE;
}

void key_set_note(struct key *key, const char *note)
{
	char *copy = note ? strdup(note) : NULL;

	/* An old note is better than none. */
	if (copy || !note) {
		free(key->note);
		key->note = copy;
	}
}
