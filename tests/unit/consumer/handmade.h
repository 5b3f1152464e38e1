/* A segment that a test writes by hand, as an application would or as none should. */
#pragma once

#include "consumerd/source/reading.h"
#include "proto/segment.h"

struct handmade {
	int fd;
	uint32_t max_key_count;
	struct segment_layout layout;
	uint8_t *memory;
	uint32_t next_link;
	uint32_t next_slot;
};

struct handmade handmade_new(uint32_t cpu_count, uint32_t max_key_count);
void handmade_free(struct handmade *segment);

int64_t *handmade_cell(const struct handmade *segment, enum segment_plane plane, uint32_t slot,
		       uint32_t cpu);
uint32_t *handmade_roots(const struct handmade *segment);
struct segment_record *handmade_record(const struct handmade *segment, uint32_t link);

/* Fills the next record, giving it the next slots, and then stores its link in @parent. */
struct segment_record *handmade_add(struct handmade *segment, uint32_t *parent,
				    enum record_kind kind, const char *text);

/* Checks that the cells are @expected: "SLOT/CPU=VALUE", "^WRAPS" if any, with spaces between. */
void assert_cells(const Consumer__Reading *reading, const char *expected);

/* Checks that the keys' texts, with spaces between, are @expected. */
void assert_keys(const Consumer__Reading *reading, const char *expected);
