#include "sessiond/model/key.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/segment.h"

static int compare_texts(const void *a, const void *b)
{
	return strcmp(((const struct key *)a)->form.text, ((const struct key *)b)->form.text);
}

void keys_init(struct keys *keys, uint32_t limit)
{
	*keys = (struct keys){ .limit = limit, .by_text.compare = compare_texts };
}

static void key_free(void *key)
{
	free(((struct key *)key)->note);
	free(key);
}

void keys_destroy(struct keys *keys)
{
	quota_refund(&keys->receipt);
	quota_refund(&keys->journal_receipt);
	index_destroy(&keys->by_text, key_free);
	free(keys->all.items);
	free(keys->fixed.items);
}

struct key *keys_find(const struct keys *keys, const char *text)
{
	return index_find(&keys->by_text, &(struct key){ .form.text = text });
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
	struct account *account = keys->receipt.account;

	if (!is_full && (!new_count || !account ||
			 (!quota_check(account, RESOURCE_KEYS, new_count) &&
			  !quota_check(account, RESOURCE_JOURNAL, bytes))))
		return true;
	keys->drop_reason = is_full ? DROP_MAP_FULL : DROP_QUOTA;
	return false;
}

struct key *keys_restore(struct keys *keys, const struct key_form *form)
{
	size_t size = strlen(form->text) + 1;
	struct key *key = array_reserve(&keys->all, 1) ? malloc(sizeof(*key) + size) : NULL;

	if (!key)
		return NULL;
	*key = (struct key){ .form = *form, .index = keys->all.count };
	key->form.text = memcpy(key + 1, form->text, size);
	if (!index_add(&keys->by_text, key)) {
		free(key);
		return NULL;
	}
	keys->all.items[keys->all.count++] = key;
	if (keys->receipt.account) {
		quota_force(&keys->receipt, keys->receipt.account, RESOURCE_KEYS, 1);
		quota_force(&keys->journal_receipt, keys->receipt.account, RESOURCE_JOURNAL,
			    journal_bytes(form->text));
	}
	return key;
}

int keys_admit_fixed(struct keys *keys, const char *text, struct key **key)
{
	uint32_t length = strlen(text);
	struct key_form form = { .text = text, .name_length = length, .series_length = length };

	*key = keys_find(keys, text);
	if (*key && (*key)->slot)
		return 0;
	if (!has_room(keys, keys->fixed.count == keys->limit, !*key, journal_bytes(text)))
		return -ENOSPC;
	if (!array_reserve(&keys->fixed, 1))
		return -ENOMEM;
	if (!*key)
		*key = keys_restore(keys, &form);
	if (!*key)
		return -ENOMEM;
	(*key)->slot = SEGMENT_FIRST_FIXED_SLOT + keys->fixed.count;
	keys->fixed.items[keys->fixed.count++] = *key;
	return 0;
}

int keys_admit_from_fields(struct keys *keys, const struct key_form *forms, size_t count,
			   struct key **admitted)
{
	size_t missing = 0;
	uint64_t bytes = 0;

	for (size_t i = 0; i < count; i++) {
		admitted[i] = keys_find(keys, forms[i].text);
		missing += !admitted[i];
		bytes += admitted[i] ? 0 : journal_bytes(forms[i].text);
	}
	if (missing && !has_room(keys, keys->all.count + missing > keys->limit, missing, bytes))
		return -ENOSPC;
	for (size_t i = 0; i < count; i++) {
		if (!admitted[i])
			admitted[i] = keys_restore(keys, &forms[i]);
		if (!admitted[i])
			return -ENOMEM;
	}
	return 0;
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
