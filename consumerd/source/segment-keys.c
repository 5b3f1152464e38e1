/*
 * Walks a segment's trie of keys. Applications write it meanwhile, and may be hostile, so each
 * record is read into a copy, and only the copy is checked and used.
 *
 * A writer fills a record before it links it. So a record that was not yet all there when the
 * extents were scanned was linked after the reading began, and so was everything under it: none of
 * them had a value that this reading owes. And a link into what is still a hole is corrupt.
 */
#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/scoped.h"
#include "consumerd/source/segment-view.h"

/* What a record can be instead of valid. */
#define RECORD_TOO_NEW (-EAGAIN)
#define RECORD_CORRUPT (-EBADMSG)

struct owner {
	uint32_t link; /* in a record's first slot; 0 in any other */
	bool is_taken;
	bool has_two_slots;
};

struct walk {
	const struct segment_view *view;

	ARRAY(uint32_t) pending; /* links to visit */

	/* For each slot of the field area, up to the highest that has a record. */
	ARRAY(struct owner) owners;
};

/* Acquires, so that a record is seen as it was when a link to it was made. */
static uint32_t load_word(const struct segment_view *view, uint64_t offset)
{
	return __atomic_load_n((const uint32_t *)(view->memory + offset), __ATOMIC_ACQUIRE);
}

static int check_readable(const struct segment_view *view, uint64_t offset, uint64_t size)
{
	if (offset + size > view->layout->records_offset + view->layout->records_size)
		return RECORD_CORRUPT;
	if (extents_cover(view->extents, offset, size))
		return 0;
	return file_has_data(view->fd, offset, size) ? RECORD_TOO_NEW : RECORD_CORRUPT;
}

/* Of a kind that is unknown, only the first is sure to be its own. */
static uint32_t slot_count_of(const struct segment_record *record)
{
	return record->kind < RECORD_KIND_COUNT ? record_slot_count(record->kind) : 1;
}

static bool is_valid(const struct segment_record *record, const struct segment_layout *layout)
{
	return record->lowest <= record->highest &&
	       record->identity_length <= SEGMENT_IDENTITY_MAX &&
	       record->identity_length % SEGMENT_RECORD_ALIGN == 0 && record->text_length &&
	       record->text_length <= LIMIT_KEY_LENGTH &&
	       record->name_length <= record->text_length &&
	       record->slot >= layout->first_field_slot &&
	       record->slot <= layout->slot_count - slot_count_of(record);
}

static int copy_record(const struct segment_view *view, uint64_t offset,
		       struct segment_record *record)
{
	uint32_t words[sizeof(*record) / sizeof(uint32_t)];
	int err = check_readable(view, offset, sizeof(words));

	if (err)
		return err;
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		words[i] = load_word(view, offset + i * sizeof(uint32_t));
	memcpy(record, words, sizeof(*record));
	return is_valid(record, view->layout) ? 0 : RECORD_CORRUPT;
}

static int copy_key(const struct segment_view *view, uint64_t offset,
		    const struct segment_record *record, Consumer__FieldKey **out)
{
	uint8_t *identity = (uint8_t *)view->memory + offset + sizeof(*record);
	Consumer__FieldKey shared = CONSUMER__FIELD_KEY__INIT;
	int err = check_readable(view, offset + sizeof(*record),
				 record->identity_length + record->text_length);

	if (err)
		return err;
	shared.slot = record->slot;
	shared.kind = record->kind;
	shared.schema = record->schema;
	shared.name_length = record->name_length;
	shared.lowest = record->lowest;
	shared.highest = record->highest;
	shared.labels = (ProtobufCBinaryData){ record->identity_length, identity };
	shared.text = (ProtobufCBinaryData){ record->text_length, identity + shared.labels.len };

	AUTO_FREE Consumer__FieldKey *key = field_key_copy(&shared);

	if (!key)
		return -ENOMEM;
	if (memchr(key->text.data, '\0', key->text.len))
		return RECORD_CORRUPT;
	*out = TAKE(key);
	return 0;
}

/* This also ends a cycle, since a record that is reached again finds its own slots taken. */
static int claim_slots(struct walk *walk, const struct segment_record *record, uint32_t link)
{
	size_t first = record->slot - walk->view->layout->first_field_slot;
	size_t last = first + slot_count_of(record) - 1;

	while (walk->owners.count <= last)
		if (!array_append(&walk->owners, (struct owner){ 0 }))
			return -ENOMEM;
	if (walk->owners.items[first].is_taken || walk->owners.items[last].is_taken)
		return RECORD_CORRUPT;
	walk->owners.items[last].is_taken = true;
	walk->owners.items[first] = (struct owner){ link, true, last != first };
	return 0;
}

static int push_link(struct walk *walk, uint32_t link)
{
	return !link || array_append(&walk->pending, link) ? 0 : -ENOMEM;
}

static uint64_t offset_of(const struct segment_view *view, uint32_t link)
{
	return view->layout->records_offset + (uint64_t)link * SEGMENT_RECORD_ALIGN;
}

static int visit(struct walk *walk, uint32_t link)
{
	struct segment_record record;
	int err = copy_record(walk->view, offset_of(walk->view, link), &record);

	if (!err)
		err = claim_slots(walk, &record, link);
	for (size_t i = 0; i < SEGMENT_CHILDREN && !err; i++)
		err = push_link(walk, record.children[i]);
	return err;
}

/* A record that is corrupt or too new is left out, and the others are still read. */
static int skip_bad_record(int err, Consumer__Reading *reading)
{
	reading->corrupt |= err == RECORD_CORRUPT;
	return err == RECORD_CORRUPT || err == RECORD_TOO_NEW ? 0 : err;
}

static int walk_trie(struct walk *walk, Consumer__Reading *reading)
{
	for (size_t i = 0; i < SEGMENT_ROOTS; i++) {
		uint64_t root = offsetof(struct segment_header, roots) + i * sizeof(uint32_t);

		if (push_link(walk, load_word(walk->view, root)))
			return -ENOMEM;
	}
	for (uint32_t budget = walk->view->layout->record_limit; budget && walk->pending.count;
	     budget--) {
		int err = skip_bad_record(visit(walk, walk->pending.items[--walk->pending.count]),
					  reading);

		if (err)
			return err;
	}
	if (walk->pending.count)
		reading->corrupt = true;
	return 0;
}

/* The record is read anew, so it has to have the very slots that the walk gave it. */
static int add_key(const struct segment_view *view, uint32_t slot, struct owner owner,
		   Consumer__Reading *reading)
{
	uint64_t offset = offset_of(view, owner.link);
	struct segment_record record;
	int err = copy_record(view, offset, &record);

	if (err)
		return err;
	/* An unknown kind is left out only here, so that the records below it are still found. */
	if (record.kind >= RECORD_KIND_COUNT || record.slot != slot ||
	    record_slot_count(record.kind) != 1u + owner.has_two_slots)
		return RECORD_CORRUPT;
	if (!repeated_reserve(reading->keys, reading->n_keys, 1))
		return -ENOMEM;
	err = copy_key(view, offset, &record, &reading->keys[reading->n_keys]);
	reading->n_keys += !err;
	return err;
}

/* By slot, which is also the order of the records in memory: the trie's would miss every cache. */
static int add_keys(const struct walk *walk, Consumer__Reading *reading)
{
	const struct segment_view *view = walk->view;
	int err = 0;

	for (uint32_t i = 0; !err && i < walk->owners.count; i++) {
		uint32_t slot = view->layout->first_field_slot + i;

		if (walk->owners.items[i].link && !slot_map_column(view->slot_map, slot))
			err = skip_bad_record(add_key(view, slot, walk->owners.items[i], reading),
					      reading);
	}
	return err;
}

int segment_view_read_keys(const struct segment_view *view, Consumer__Reading *reading)
{
	if (!extents_cover(view->extents, 0, sizeof(struct segment_header)))
		return 0;

	struct walk walk = { .view = view };
	int err = walk_trie(&walk, reading);

	if (!err)
		err = add_keys(&walk, reading);
	free(walk.pending.items);
	free(walk.owners.items);
	return err;
}
