/*
 * What a tracer's programs and its reader agree on. Programs outlive the consumer that made them,
 * so any change here needs a feature bit; see HANDOVER_FEATURES.
 *
 * Cells are numbered like a segment's slots: one per drop reason, the fixed keys, and then two for
 * each record. A record is a key made from fields. A hash map gives its number for its identity,
 * which is its schema's ID, a word for its bucket if it has one, and its labels' raw values.
 */
#pragma once

#include <stdint.h>

#include "base/wide.h"
#include "proto/fixed-limits.h"

/* Of fixed keys, and again of keys from fields. Unlike a segment, kernel memory is never sparse. */
#define LIMIT_TRACER_KEYS (1u << 17)

#define LIMIT_LINKS 4096
#define LINK_INDEX_COUNT (2 * LIMIT_LINKS)

/* Hashing takes time by the byte, so identities that are sure to be short have their own map. */
#define NARROW_IDENTITY_SIZE 48
#define WIDE_IDENTITY_SIZE (8 + 8 + LIMIT_LABELS * 8 + LIMIT_KEY_LENGTH + 1 + LIMIT_LABELS)

/* For each of two ABIs, a row for each system call's number, and one for all that are higher. */
#define SYSCALL_ROWS_PER_ABI 1025
#define SYSCALL_ROWS (2 * SYSCALL_ROWS_PER_ABI)

/* The stamp that a task's entry into a system call leaves for its exit. */
struct stamp {
	uint64_t time;
	uint64_t epoch;
};

struct header {
	/* Record numbers that programs have taken, and those that they are done with. */
	uint64_t reserved;
	uint64_t settled;

	/*
	 * The rest is the consumer's. It is here so that it is up to date whenever that is killed.
	 */
	uint64_t fixed_cell_count;
	uint64_t next_index;
	uint64_t last_scope;
	uint64_t update_count; /* that were begun */
	struct {
		uint64_t digest; /* of what its program does */
		uint64_t misses; /* that are among the drops already */
	} links[LINK_INDEX_COUNT];

	/* For each row whose entries are stamped, a number that is new each time that begins. */
	uint64_t last_epoch;
	uint64_t epochs[SYSCALL_ROWS];
};

/* One byte more than the longest string that is read whole, so that a longer one shows. */
#define TEXT_SIZE (LIMIT_KEY_LENGTH + 2)

/*
 * For what does not fit a program's stack. Interrupts and preemption can have several programs
 * under way on one CPU, so each CPU has several, and a program takes one with an atomic exchange.
 */
#define SCRATCHES_PER_CPU 16

struct scratch {
	uint64_t is_taken;
	_Alignas(8) char texts[2][TEXT_SIZE + 7];
	_Alignas(8) char identity[WIDE_IDENTITY_SIZE + TEXT_SIZE];
};

/* What a scope's map says of a task. */
enum mark {
	MARK_NONE,
	MARK_CANDIDATE, /* it has the PID, but may be too young */
	MARK_WAITING,   /* for its exec */
	MARK_COUNTED,
};

enum store_map {
	MAP_HEADER,
	MAP_CELLS, /* a struct wide for each CPU and then each cell */
	MAP_NARROW,
	MAP_WIDE,
	MAP_SCRATCH,
	MAP_STAMPS,

	/*
	 * By link index, the program that each link's dispatcher runs. A map holds only one type.
	 */
	MAP_SYSCALL_JUMPS,
	MAP_TRACEPOINT_JUMPS,
	MAP_PROBE_JUMPS,
	MAP_COUNT,
};
