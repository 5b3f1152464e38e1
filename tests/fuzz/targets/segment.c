/* The input's parts are an application's writes to its segment, and the consumer's reads of it. */
#include "proto/segment.h"

#include <string.h>

#include "consumerd/source/segment-source.h"
#include "tests/fuzz/support/parts.h"
#include "tests/fuzz/support/segment-file.h"

enum {
	TAG_WRITE = 1,
	TAG_READ
};

static void check_cells(const Consumer__Reading *reading, const struct segment_layout *layout)
{
	REQUIRE(reading->n_slots == reading->n_values && reading->n_cpus == reading->n_values);
	for (size_t i = 0; i < reading->n_values; i++) {
		REQUIRE(reading->slots[i] < layout->slot_count &&
			reading->cpus[i] < SEGMENT_FILE_CPUS);
		REQUIRE(!i || reading->slots[i - 1] * SEGMENT_FILE_CPUS + reading->cpus[i - 1] <
				      reading->slots[i] * SEGMENT_FILE_CPUS + reading->cpus[i]);
	}
	REQUIRE(reading->n_wrapped == reading->n_wraps);
	for (size_t i = 0; i < reading->n_wrapped; i++)
		REQUIRE(reading->wrapped[i] < reading->n_values);
}

static void check_keys(const Consumer__Reading *reading, const struct segment_layout *layout)
{
	uint32_t first_free = layout->first_field_slot;

	for (size_t i = 0; i < reading->n_keys; i++) {
		const Consumer__FieldKey *key = reading->keys[i];

		REQUIRE(key->kind < RECORD_KIND_COUNT && key->slot >= first_free);
		first_free = key->slot + record_slot_count(key->kind);
		REQUIRE(first_free > key->slot && first_free <= layout->slot_count);
		REQUIRE(key->text.len && key->text.len <= LIMIT_KEY_LENGTH);
		REQUIRE(key->name_length <= key->text.len);
		REQUIRE(!memchr(key->text.data, '\0', key->text.len));
	}
}

static uint8_t *read_packed(struct source *source, const struct segment_layout *layout,
			    size_t *size)
{
	Consumer__Reading reading = CONSUMER__READING__INIT;

	REQUIRE(source->ops->read(source, &(struct read_options){ 0 }, &reading) == 0);
	check_cells(&reading, layout);
	check_keys(&reading, layout);

	uint8_t *packed = malloc(consumer__reading__get_packed_size(&reading) + 1);

	REQUIRE(packed);
	*size = consumer__reading__pack(&reading, packed);
	reading_clear(&reading);
	return packed;
}

/* Whatever a source remembers from its earlier reads, it has to agree with a new one. */
static void check_read(struct source *source, int fd, const struct segment_layout *layout)
{
	struct mapping_allowance none = { 0 };
	AUTO(source) fresh = NULL;
	size_t size;
	size_t expected_size;

	REQUIRE(segment_source_new(dup(fd), SEGMENT_FILE_CPUS, SEGMENT_FILE_KEYS, SEGMENT_ONE_AREA,
				   &none, &fresh) == 0);

	AUTO_FREE uint8_t *reading = read_packed(source, layout, &size);
	AUTO_FREE uint8_t *expected = read_packed(fresh, layout, &expected_size);

	REQUIRE(size == expected_size && memcmp(reading, expected, size) == 0);
}

void fuzz_one(struct bytes input)
{
	AUTO_CLOSE int fd = segment_file_create();
	struct mapping_allowance allowance = { 1 };
	struct segment_layout layout;
	AUTO(source) source = NULL;

	REQUIRE(segment_layout_init(&layout, SEGMENT_FILE_CPUS, SEGMENT_FILE_KEYS,
				    SEGMENT_ONE_AREA));
	REQUIRE(segment_source_new(dup(fd), SEGMENT_FILE_CPUS, SEGMENT_FILE_KEYS, SEGMENT_ONE_AREA,
				   &allowance, &source) == 0);
	for (struct part part; part_take(&input, &part);) {
		if (part.tag == TAG_WRITE)
			segment_file_write(fd, part.bytes);
		else if (part.tag == TAG_READ)
			check_read(source, fd, &layout);
	}
	check_read(source, fd, &layout);
}
