#include "consumerd/bpf/family.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/digest.h"
#include "base/scoped.h"
#include "consumerd/grow.h"
#include "kernel/catalogue/syscall-names.h"
#include "proto/segment.h"

static size_t position_of(const struct families *families, uint64_t id)
{
	size_t low = 0;

	for (size_t high = families->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (families->items[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const Tracer__Family *families_find(const struct families *families, uint64_t id)
{
	size_t position = position_of(families, id);

	return position < families->count && families->items[position].id == id
		       ? families->items[position].form
		       : NULL;
}

const Tracer__Family *families_claim(struct families *families, uint64_t id)
{
	const Tracer__Family *form = families_find(families, id);

	if (form)
		families->items[position_of(families, id)].has_records = true;
	return form;
}

static bool is_valid(const Tracer__Family *form)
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

int families_add(struct families *families, const Tracer__Family *form, uint64_t *id)
{
	*id = digest_message(DIGEST_START, &form->base);
	if (families_find(families, *id))
		return 0;
	if (!is_valid(form))
		return -EINVAL;

	size_t position = position_of(families, *id);
	AUTO_FREE uint8_t *packed = malloc(tracer__family__get_packed_size(form) + 1);

	if (!packed || GROW(families->items, families->count, families->count + 1))
		return -ENOMEM;

	Tracer__Family *copy =
		tracer__family__unpack(NULL, tracer__family__pack(form, packed), packed);

	if (!copy)
		return -ENOMEM;
	memmove(families->items + position + 1, families->items + position,
		(families->count++ - position) * sizeof(*families->items));
	families->items[position] = (struct family){ .id = *id, .form = copy };
	return 0;
}

void families_keep(struct families *families,
		   bool (*is_needed)(const struct family *family, const void *context),
		   const void *context)
{
	size_t kept = 0;

	for (size_t i = 0; i < families->count; i++) {
		if (is_needed(&families->items[i], context))
			families->items[kept++] = families->items[i];
		else
			tracer__family__free_unpacked(families->items[i].form, NULL);
	}
	families->count = kept;
}

void families_release(struct families *families)
{
	for (size_t i = 0; i < families->count; i++)
		tracer__family__free_unpacked(families->items[i].form, NULL);
	free(families->items);
}

uint32_t family_offset(const Tracer__Family *family, size_t label)
{
	uint32_t offset = IDENTITY_BUCKET_OFFSET + (family->kind == RECORD_BUCKET ? 8 : 0);

	for (size_t i = 0; i < label; i++)
		offset += family->labels[i]->width;
	return offset;
}

bool family_is_narrow(const Tracer__Family *family)
{
	for (size_t i = 0; i < family->n_labels; i++)
		if (!family->labels[i]->width)
			return false;
	return family_offset(family, family->n_labels) <= NARROW_IDENTITY_SIZE;
}

size_t family_least_length(const Tracer__Family *family)
{
	size_t length = family->name.len + (family->n_labels ? strlen("}") : 0);

	for (size_t i = 0; i < family->n_labels; i++)
		length += strlen(",=\"\"") + strlen(family->labels[i]->name);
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

static void spell(struct text *text, const Tracer__Family *family, const uint8_t *identity)
{
	size_t packed = family_offset(family, family->n_labels);

	put(text, (const char *)family->name.data, family->name.len, "");
	for (size_t i = 0; i < family->n_labels; i++) {
		const Tracer__Label *label = family->labels[i];
		size_t offset = label->width ? family_offset(family, i) : packed;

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
	put_plain(text, family->n_labels ? "}" : "");
}

static int64_t highest_in_bucket(const Tracer__Family *family, uint64_t bucket)
{
	if (family->n_buckets)
		return bucket < family->n_buckets ? family->buckets[bucket] : INT64_MAX;
	if (bucket < FIRST_POWER_BUCKET)
		return (int64_t)bucket - 1;

	uint64_t power = bucket - FIRST_POWER_BUCKET + 1;

	return power < 63 ? INT64_C(1) << power : INT64_MAX;
}

int family_spell(const Tracer__Family *family, const uint8_t *identity, Consumer__FieldKey **out)
{
	struct text text = { 0 };

	spell(&text, family, identity);
	if (text.length > sizeof(text.bytes))
		return -ENAMETOOLONG;

	Consumer__FieldKey *key = malloc(sizeof(*key) + text.length);

	if (!key)
		return -ENOMEM;
	consumer__field_key__init(key);
	key->kind = family->kind;
	key->name_length = family->name.len;
	key->text.len = text.length;
	key->text.data = memcpy(key + 1, text.bytes, text.length);
	key->lowest = family->can_fall ? -1 : 0;
	if (family->kind == RECORD_BUCKET) {
		uint64_t bucket = word_at(identity, IDENTITY_BUCKET_OFFSET);

		key->lowest = bucket ? highest_in_bucket(family, bucket - 1) + 1 : INT64_MIN;
		key->highest = highest_in_bucket(family, bucket);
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
bool family_parse(const Tracer__Family *family, ProtobufCBinaryData text,
		  uint8_t identity[WIDE_IDENTITY_SIZE])
{
	size_t packed = family_offset(family, family->n_labels);
	struct text spelled = { 0 };

	if (text.len <= family->name.len || text.len > LIMIT_KEY_LENGTH)
		return false;

	const char *next = (const char *)text.data + family->name.len;

	memset(identity, 0, WIDE_IDENTITY_SIZE);
	for (size_t i = 0; i < family->n_labels; i++) {
		const Tracer__Label *label = family->labels[i];
		uint8_t *place = identity + family_offset(family, i);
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
	spell(&spelled, family, identity);
	return spelled.length == text.len && memcmp(spelled.bytes, text.data, text.len) == 0;
}
