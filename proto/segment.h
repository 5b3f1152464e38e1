/*
 * A segment is one group's shared memory: a sparse memfd, sealed against resizing.
 *
 *   header | records | rseq plane | atomic plane | wraps plane
 *
 * Each plane has one 64-bit cell for every slot and CPU. A CPU's value is the sum of its rseq and
 * atomic cells, which are apart because the two kinds of add would lose counts on one cell, plus
 * 2^64 times its wraps cell. A plane is a run of blocks; a block holds SEGMENT_ROW_SLOTS slots, in
 * one row per CPU. So CPUs share no cache line, the step from one CPU to the next is a constant,
 * and a few keys touch a few pages, whatever the key limit.
 *
 * The slots are: one per drop reason; the fixed area, which sessiond hands out; the field area,
 * which applications hand out to the records they make.
 *
 * Everything in a segment is untrusted. The layout comes from sessiond's two numbers alone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/fixed-limits.h"

/* Two cache lines, because processors fetch them in pairs. <tally/event.h> has the same shift. */
#define SEGMENT_ROW_SHIFT 7
#define SEGMENT_ROW_SLOTS ((1u << SEGMENT_ROW_SHIFT) / (unsigned int)sizeof(int64_t))

/* Also the slot that counts it, and its number in control.proto. */
enum drop_reason {
	DROP_MAP_FULL,
	DROP_KEY_TOO_LONG,
	DROP_MISSING_FIELD,
	DROP_WRONG_FIELD_TYPE,
	DROP_FAILED_ATTACH,
	DROP_OUTDATED_RULES,
	DROP_NARROW_PROCESS,
	DROP_CORRUPT_SEGMENT,
	DROP_DAEMON_GAP,
	DROP_KERNEL_MISS,
	DROP_UNREADABLE_FIELD,
	DROP_UNKNOWN_ENTRY,
	DROP_QUOTA,
	DROP_NEGATIVE_AMOUNT,
	DROP_NOT_FINITE,
	DROP_REASON_COUNT,
};

/* Counts the orderly exit of the one process that has the segment, if the daemon asks for that. */
#define SEGMENT_EXIT_SLOT 15u

#define SEGMENT_FIRST_FIXED_SLOT 16u

enum segment_plane {
	PLANE_RSEQ,
	PLANE_ATOMIC,
	PLANE_WRAPS,
	PLANE_COUNT,
};

/*
 * Keys made from fields are records in a hash trie. A writer reserves a record, fills it, and links
 * it with one compare-and-swap, so one that is killed holds nothing up and leaves nothing half
 * visible. A linked record never changes, but for its empty links.
 *
 * A link is a record's offset in the record area, divided by SEGMENT_RECORD_ALIGN; 0 is no record.
 */
#define SEGMENT_ROOTS 512u
#define SEGMENT_CHILDREN 4u
#define SEGMENT_RECORD_ALIGN 8u

struct segment_header {
	/* What has been handed out: record space in the high half, slots in the low half. */
	_Alignas(8) uint64_t reserved;
	uint32_t record_count;
	_Alignas(128) uint32_t roots[SEGMENT_ROOTS];
};

enum record_kind {
	RECORD_EVENTS, /* one slot: how many events */
	RECORD_AMOUNT, /* two slots: how many events, and their sum; lowest is -1 if it can fall */
	RECORD_BUCKET, /* the same, for the samples from lowest to highest of a histogram */
	RECORD_STATISTIC, /* one slot: how many events, with a minimum, maximum or last value */
	RECORD_KIND_COUNT,
};

/*
 * Followed by the identity, and then by the key's text. The identity is a 64-bit word for each
 * label that is an integer; for each string, its bytes and terminator from the low end of as many
 * words as they need; and last, for a bucket, its highest value.
 */
struct segment_record {
	_Alignas(8) uint64_t schema;
	uint32_t slot;
	uint16_t identity_length;
	uint16_t kind;
	uint32_t children[SEGMENT_CHILDREN];
	int64_t lowest;
	int64_t highest;
	uint16_t text_length;
	uint16_t name_length; /* the text up to the labels */
	uint32_t unused;
};

_Static_assert(sizeof(struct segment_record) == 56, "the same in 32-bit and 64-bit programs");

/* A label's value takes whole words, and a bucket one more. */
#define SEGMENT_IDENTITY_MAX (LIMIT_KEY_LENGTH + 1 + (LIMIT_LABELS + 1) * 8)
#define SEGMENT_RECORD_MAX \
	(sizeof(struct segment_record) + SEGMENT_IDENTITY_MAX + LIMIT_KEY_LENGTH + 1)

struct segment_layout {
	uint32_t cpu_count;
	uint32_t first_field_slot;
	uint32_t slot_count;
	uint32_t record_limit;
	uint64_t plane_offset;
	uint64_t plane_size;
	uint64_t records_offset;
	uint64_t records_size;
	uint64_t size;
};

/* False if either number is 0 or over its limit. */
bool segment_layout_init(struct segment_layout *layout, uint32_t cpu_count, uint32_t max_key_count);

/* From CPU 0's first cell of a plane to its cell for @slot. */
static inline uint64_t segment_slot_offset(uint32_t cpu_count, uint32_t slot)
{
	return ((uint64_t)(slot / SEGMENT_ROW_SLOTS) * cpu_count << SEGMENT_ROW_SHIFT) +
	       slot % SEGMENT_ROW_SLOTS * sizeof(int64_t);
}

static inline uint64_t segment_cell_offset(const struct segment_layout *layout,
					   enum segment_plane plane, uint32_t slot, uint32_t cpu)
{
	return layout->plane_offset + plane * layout->plane_size +
	       segment_slot_offset(layout->cpu_count, slot) + ((uint64_t)cpu << SEGMENT_ROW_SHIFT);
}

static inline uint32_t record_slot_count(enum record_kind kind)
{
	return kind == RECORD_EVENTS || kind == RECORD_STATISTIC ? 1 : 2;
}
