#include "consumerd/bpf/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/digest.h"
#include "base/scoped.h"
#include "consumerd/grow.h"
#include "kernel/catalogue/syscall-names.h"
#include "proto/segment.h"

static size_t position_of(const struct schemas *schemas, uint64_t id)
{
	size_t low = 0;

	for (size_t high = schemas->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (schemas->items[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const Tracer__Schema *schemas_find(const struct schemas *schemas, uint64_t id)
{
	size_t position = position_of(schemas, id);

	return position < schemas->count && schemas->items[position].id == id
		       ? schemas->items[position].form
		       : NULL;
}

const Tracer__Schema *schemas_claim(struct schemas *schemas, uint64_t id)
{
	const Tracer__Schema *form = schemas_find(schemas, id);

	if (form)
		schemas->items[position_of(schemas, id)].has_records = true;
	return form;
}

static bool is_valid(const Tracer__Schema *form)
{
	if (form->kind >= RECORD_KIND_COUNT || form->n_labels > LIMIT_LABELS ||
	    form->name.len > LIMIT_KEY_LENGTH)
		return false;
	for (size_t i = 0; i < form->n_labels; i++) {
		const Tracer__Label *label = form->labels[i];

		if (label->form == TRACER__FORM__FORM_STRING ? label->width > NARROW_IDENTITY_SIZE
							     : label->width != sizeof(uint64_t))
			return false;
	}
	return true;
}

int schemas_add(struct schemas *schemas, const Tracer__Schema *form, uint64_t *id)
{
	*id = digest_message(DIGEST_START, &form->base);
	if (schemas_find(schemas, *id))
		return 0;
	if (!is_valid(form))
		return -EINVAL;

	size_t position = position_of(schemas, *id);
	AUTO_FREE uint8_t *packed = malloc(tracer__schema__get_packed_size(form) + 1);

	if (!packed || GROW(schemas->items, schemas->count, schemas->count + 1))
		return -ENOMEM;

	Tracer__Schema *copy =
		tracer__schema__unpack(NULL, tracer__schema__pack(form, packed), packed);

	if (!copy)
		return -ENOMEM;
	memmove(schemas->items + position + 1, schemas->items + position,
		(schemas->count++ - position) * sizeof(*schemas->items));
	schemas->items[position] = (struct schema){ .id = *id, .form = copy };
	return 0;
}

void schemas_keep(struct schemas *schemas,
		  bool (*is_needed)(const struct schema *schema, const void *context),
		  const void *context)
{
	size_t kept = 0;

	for (size_t i = 0; i < schemas->count; i++) {
		if (is_needed(&schemas->items[i], context))
			schemas->items[kept++] = schemas->items[i];
		else
			tracer__schema__free_unpacked(schemas->items[i].form, NULL);
	}
	schemas->count = kept;
}

void schemas_release(struct schemas *schemas)
{
	for (size_t i = 0; i < schemas->count; i++)
		tracer__schema__free_unpacked(schemas->items[i].form, NULL);
	free(schemas->items);
}

uint32_t schema_offset(const Tracer__Schema *schema, size_t label)
{
	uint32_t offset = IDENTITY_BUCKET_OFFSET + (schema->kind == RECORD_BUCKET ? 8 : 0);

	for (size_t i = 0; i < label; i++)
		offset += schema->labels[i]->width;
	return offset;
}

bool schema_is_narrow(const Tracer__Schema *schema)
{
	for (size_t i = 0; i < schema->n_labels; i++)
		if (!schema->labels[i]->width)
			return false;
	return schema_offset(schema, schema->n_labels) <= NARROW_IDENTITY_SIZE;
}

size_t schema_least_length(const Tracer__Schema *schema)
{
	size_t length = schema->name.len + (schema->n_labels ? strlen("}") : 0);

	for (size_t i = 0; i < schema->n_labels; i++)
		length += strlen(",=\"\"") + strlen(schema->labels[i]->name);
	return length;
}

struct text {
	size_t length; /* may pass the limit, and the bytes then stop at it */
	char bytes[LIMIT_KEY_LENGTH];
};

/* Escapes the bytes of @special as Prometheus does. */
static void put(struct text *text, const char *bytes, size_t count, const char *special)
{
	for (size_t i = 0; i < count; i++) {
		bool is_special = bytes[i] && strchr(special, bytes[i]);

		if (text->length + is_special < sizeof(text->bytes)) {
			text->bytes[text->length] = '\\';
			text->bytes[text->length + is_special] =
				(char)(is_special && bytes[i] == '\n' ? 'n' : bytes[i]);
		}
		text->length += 1 + is_special;
	}
}

static void put_plain(struct text *text, const char *string)
{
	put(text, string, strlen(string), "");
}

static uint64_t word_at(const uint8_t *identity, uint32_t offset)
{
	uint64_t word;

	memcpy(&word, identity + offset, sizeof(word));
	return word;
}

static void put_integer(struct text *text, Tracer__Form form, uint64_t value)
{
	const char *name = form == TRACER__FORM__FORM_ERRNO ? errno_name((int64_t)value) : NULL;
	char digits[24];

	if (form == TRACER__FORM__FORM_UNSIGNED)
		snprintf(digits, sizeof(digits), "%" PRIu64, value);
	else
		snprintf(digits, sizeof(digits), "%" PRId64, (int64_t)value);
	put_plain(text, name ? name : digits);
}

static void spell(struct text *text, const Tracer__Schema *schema, const uint8_t *identity)
{
	size_t packed = schema_offset(schema, schema->n_labels);

	put(text, (const char *)schema->name.data, schema->name.len, "");
	for (size_t i = 0; i < schema->n_labels; i++) {
		const Tracer__Label *label = schema->labels[i];
		size_t offset = label->width ? schema_offset(schema, i) : packed;

		put_plain(text, i ? "," : "{");
		put_plain(text, label->name);
		put_plain(text, "=\"");
		if (label->form != TRACER__FORM__FORM_STRING) {
			put_integer(text, label->form, word_at(identity, offset));
		} else if (offset < WIDE_IDENTITY_SIZE) {
			const char *value = (const char *)identity + offset;
			size_t length = strnlen(value, label->width ?: WIDE_IDENTITY_SIZE - offset);

			put(text, value, length, "\\\"\n");
			packed += label->width ? 0 : length + 1;
		}
		put_plain(text, "\"");
	}
	put_plain(text, schema->n_labels ? "}" : "");
}

static int64_t highest_in_bucket(const Tracer__Schema *schema, uint64_t bucket)
{
	if (schema->n_buckets)
		return bucket < schema->n_buckets ? schema->buckets[bucket] : INT64_MAX;
	if (bucket < FIRST_POWER_BUCKET)
		return (int64_t)bucket - 1;

	uint64_t power = bucket - FIRST_POWER_BUCKET + 1;

	return power < 63 ? INT64_C(1) << power : INT64_MAX;
}

int schema_spell(const Tracer__Schema *schema, const uint8_t *identity, Consumer__FieldKey **out)
{
	struct text text = { 0 };

	spell(&text, schema, identity);
	if (text.length > sizeof(text.bytes))
		return -ENAMETOOLONG;

	Consumer__FieldKey *key = malloc(sizeof(*key) + text.length);

	if (!key)
		return -ENOMEM;
	consumer__field_key__init(key);
	key->kind = schema->kind;
	key->name_length = schema->name.len;
	key->text.len = text.length;
	key->text.data = memcpy(key + 1, text.bytes, text.length);
	key->lowest = schema->can_fall ? -1 : 0;
	if (schema->kind == RECORD_BUCKET) {
		uint64_t bucket = word_at(identity, IDENTITY_BUCKET_OFFSET);

		key->lowest = bucket ? highest_in_bucket(schema, bucket - 1) + 1 : INT64_MIN;
		key->highest = highest_in_bucket(schema, bucket);
	}
	*out = key;
	return 0;
}

/* Takes the next text in quotes from *@next, and undoes its escapes. */
static void take_value(const char **next, const char *end, char value[LIMIT_KEY_LENGTH + 1])
{
	const char *byte = memchr(*next, '"', end - *next);
	size_t length = 0;

	for (byte = byte ? byte + 1 : end; byte < end && *byte != '"'; byte++) {
		bool is_escape = *byte == '\\' && byte + 1 < end;

		byte += is_escape;
		value[length++] = (char)(is_escape && *byte == 'n' ? '\n' : *byte);
	}
	value[length] = '\0';
	*next = byte < end ? byte + 1 : end;
}

static uint64_t parse_integer(Tracer__Form form, const char *value)
{
	for (int number = 1; form == TRACER__FORM__FORM_ERRNO && number <= HIGHEST_ERRNO; number++)
		if (errno_name(number) && strcmp(errno_name(number), value) == 0)
			return number;
	return strtoull(value, NULL, 10);
}

/* It guesses freely, since spelling the result shows whether the guess was right. */
bool schema_parse(const Tracer__Schema *schema, ProtobufCBinaryData text,
		  uint8_t identity[WIDE_IDENTITY_SIZE])
{
	size_t packed = schema_offset(schema, schema->n_labels);
	struct text spelled = { 0 };

	if (text.len <= schema->name.len || text.len > LIMIT_KEY_LENGTH)
		return false;

	const char *next = (const char *)text.data + schema->name.len;

	memset(identity, 0, WIDE_IDENTITY_SIZE);
	for (size_t i = 0; i < schema->n_labels; i++) {
		const Tracer__Label *label = schema->labels[i];
		uint8_t *place = identity + schema_offset(schema, i);
		char value[LIMIT_KEY_LENGTH + 1];

		take_value(&next, (const char *)text.data + text.len, value);
		if (label->form != TRACER__FORM__FORM_STRING) {
			memcpy(place, &(uint64_t){ parse_integer(label->form, value) }, 8);
		} else if (label->width) {
			memcpy(place, value, strnlen(value, label->width));
		} else {
			memcpy(identity + packed, value, strlen(value) + 1);
			packed += strlen(value) + 1;
		}
	}
	spell(&spelled, schema, identity);
	return spelled.length == text.len && memcmp(spelled.bytes, text.data, text.len) == 0;
}
