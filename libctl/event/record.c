#include "libctl/event/record.h"

#include <string.h>

struct text {
	size_t length; /* may pass the limit, and the bytes then stop at it */
	char bytes[LIMIT_KEY_LENGTH];
};

static void put(struct text *text, char byte)
{
	if (text->length < sizeof(text->bytes))
		text->bytes[text->length] = byte;
	text->length++;
}

static void put_string(struct text *text, const char *string)
{
	for (char byte; (byte = PEEK(*string)); string++)
		put(text, byte);
}

/* As Prometheus escapes a label's value. */
static void put_escaped(struct text *text, const char *string)
{
	for (; *string && text->length <= sizeof(text->bytes); string++) {
		if (*string == '\\' || *string == '"' || *string == '\n')
			put(text, '\\');
		put(text, (char)(*string == '\n' ? 'n' : *string));
	}
}

static void put_integer(struct text *text, union tally_value value, bool is_unsigned)
{
	bool negative = !is_unsigned && value.as_signed < 0;
	uint64_t magnitude = negative ? -value.as_unsigned : value.as_unsigned;
	uint64_t scale = 1;

	if (negative)
		put(text, '-');
	while (magnitude / scale >= 10)
		scale *= 10;
	for (; scale; scale /= 10)
		put(text, (char)('0' + magnitude / scale % 10));
}

static void put_labels(struct text *text, const struct new_key *key)
{
	uint32_t count = PEEK(key->schema->label_count);

	for (uint32_t i = 0; i < count; i++) {
		operand_t label = PEEK(key->schema->labels[i]);
		union tally_value value = operand_value(label, key->event);

		put(text, i ? ',' : '{');
		put_string(text, binding_part(key->binding, key->schema->label_names[i]));
		put_string(text, "=\"");
		if (label & OPERAND_STRING)
			put_escaped(text, label_text(value));
		else
			put_integer(text, value, label & OPERAND_UNSIGNED);
		put(text, '"');
	}
	if (count)
		put(text, '}');
}

/* The link of room for a record, and its first slot; or 0. */
static uint32_t reserve(const struct new_key *key, size_t size, uint32_t *slot)
{
	struct segment_header *header = (struct segment_header *)PEEK(key->schema->segment);
	uint32_t slots = record_slot_count(PEEK(key->schema->kind));
	uint64_t units = (size + SEGMENT_RECORD_ALIGN - 1) / SEGMENT_RECORD_ALIGN;
	struct segment_layout layout;

	if (!header || !segment_layout_init(&layout, PEEK(key->step->cells.cpu_count),
					    PEEK(key->schema->max_key_count)))
		return 0;
	/* Looking first keeps a full table from being written to, and the count from wrapping. */
	if (PEEK(header->record_count) >= layout.record_limit ||
	    __atomic_fetch_add(&header->record_count, 1, __ATOMIC_RELAXED) >= layout.record_limit)
		return 0;

	uint64_t before =
		__atomic_fetch_add(&header->reserved, units << 32 | slots, __ATOMIC_RELAXED);
	uint64_t link = (before >> 32) + 1;
	uint64_t first_slot = layout.first_field_slot + (before & UINT32_MAX);

	*slot = first_slot;
	return link < PEEK(key->schema->link_limit) && first_slot + slots <= layout.slot_count
		       ? link
		       : 0;
}

/* Somebody may have linked this key, or another in its place, since the caller looked. */
static struct segment_record *publish(const struct schema *schema, const struct identity *identity,
				      struct segment_record *record, uint32_t link)
{
	for (int attempt = 0; attempt < TRIE_MAX_DEPTH; attempt++) {
		uint32_t *vacancy;
		uint32_t empty = 0;
		struct segment_record *found = record_find(schema, identity, &vacancy);

		if (found || !vacancy)
			return found;
		if (__atomic_compare_exchange_n(vacancy, &empty, link, false, __ATOMIC_RELEASE,
						__ATOMIC_RELAXED))
			return record;
	}
	return NULL;
}

static bool can_fall(const struct step *step)
{
	return step->operand ? !(step->operand & OPERAND_UNSIGNED) : step->amount < 0;
}

struct segment_record *record_insert(const struct new_key *key, const struct identity *identity,
				     enum drop_reason *reason)
{
	struct segment_record head = {
		.schema = identity->schema,
		.identity_length = identity->word_count * sizeof(uint64_t),
		.kind = key->schema->kind,
		.lowest = key->bucket.lowest,
		.highest = key->bucket.highest,
	};
	struct text text = { 0 };

	if (head.kind == RECORD_AMOUNT && can_fall(key->step))
		head.lowest = -1;
	put_string(&text, binding_part(key->binding, key->schema->name));
	head.name_length = text.length;
	put_labels(&text, key);
	*reason = text.length > sizeof(text.bytes) ? DROP_KEY_TOO_LONG : DROP_MAP_FULL;
	if (*reason == DROP_KEY_TOO_LONG)
		return NULL;
	head.text_length = text.length;

	uint32_t link = reserve(key, sizeof(head) + head.identity_length + text.length, &head.slot);
	char *records = PEEK(key->schema->records);

	if (!link || !records)
		return NULL;
	struct segment_record *record = record_at(records, link);

	*record = head;
	memcpy(mempcpy(record + 1, identity->words, head.identity_length), text.bytes, text.length);
	return publish(key->schema, identity, record, link);
}
