#include "tests/unit/consumer/handmade.h"

#include <check.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/scoped.h"

#define IDENTITY_LENGTH 16

struct handmade handmade_new(uint32_t cpu_count, uint32_t max_key_count)
{
	struct handmade segment = {
		.fd = memfd_create("handmade", MFD_CLOEXEC | MFD_ALLOW_SEALING),
		.max_key_count = max_key_count,
		.next_link = 1,
	};

	ck_assert(segment_layout_init(&segment.layout, cpu_count, max_key_count, SEGMENT_ONE_AREA));
	ck_assert_int_eq(ftruncate(segment.fd, segment.layout.size), 0);
	ck_assert_int_eq(fcntl(segment.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW), 0);
	segment.memory =
		mmap(NULL, segment.layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, segment.fd, 0);
	ck_assert_ptr_ne(segment.memory, MAP_FAILED);
	madvise(segment.memory, segment.layout.size, MADV_NOHUGEPAGE);
	segment.next_slot = segment.layout.first_field_slot;
	return segment;
}

void handmade_free(struct handmade *segment)
{
	munmap(segment->memory, segment->layout.size);
	close(segment->fd);
}

int64_t *handmade_cell(const struct handmade *segment, enum segment_plane plane, uint32_t slot,
		       uint32_t cpu)
{
	return (int64_t *)(segment->memory +
			   segment_cell_offset(&segment->layout, plane, slot, cpu));
}

uint32_t *handmade_roots(const struct handmade *segment)
{
	return ((struct segment_header *)segment->memory)->roots;
}

struct segment_record *handmade_record(const struct handmade *segment, uint32_t link)
{
	return (struct segment_record *)(segment->memory + segment->layout.records_offset +
					 (size_t)link * SEGMENT_RECORD_ALIGN);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it does not see the atomic store. */
struct segment_record *handmade_add(struct handmade *segment, uint32_t *parent,
				    enum record_kind kind, const char *text)
{
	uint32_t link = segment->next_link;
	struct segment_record *record = handmade_record(segment, link);

	*record = (struct segment_record){
		.slot = segment->next_slot,
		.kind = kind,
		.identity_length = IDENTITY_LENGTH,
		.text_length = strlen(text),
		.name_length = strcspn(text, "{"),
	};
	memcpy((char *)(record + 1) + IDENTITY_LENGTH, text, record->text_length);
	segment->next_slot += record_slot_count(kind);
	segment->next_link +=
		(sizeof(*record) + IDENTITY_LENGTH + record->text_length) / SEGMENT_RECORD_ALIGN +
		1;
	__atomic_store_n(parent, link, __ATOMIC_RELEASE);
	return record;
}

void assert_cells(const Consumer__Reading *reading, const char *expected)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	size_t wrap = 0;
	FILE *stream = open_memstream(&text, &size);

	ck_assert_uint_eq(reading->error, 0);
	for (size_t i = 0; i < reading->n_values; i++) {
		fprintf(stream, "%s%u/%u=%" PRId64, i ? " " : "", reading->slots[i],
			reading->cpus[i], reading->values[i]);
		if (wrap < reading->n_wrapped && reading->wrapped[wrap] == i)
			fprintf(stream, "^%" PRId64, reading->wraps[wrap++]);
	}
	fclose(stream);
	ck_assert_str_eq(text, expected);
	ck_assert_uint_eq(wrap, reading->n_wraps);
}

void assert_keys(const Consumer__Reading *reading, const char *expected)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	for (size_t i = 0; i < reading->n_keys; i++)
		fprintf(stream, "%s%.*s", i ? " " : "", (int)reading->keys[i]->text.len,
			reading->keys[i]->text.data);
	fclose(stream);
	ck_assert_str_eq(text, expected);
}
