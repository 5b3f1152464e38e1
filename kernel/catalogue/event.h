/*
 * A kernel event is something that a BPF program can be attached to: a tracepoint, the entry or
 * exit of a system call, or a probe. For each of its fields, a recipe says where a program finds
 * the value.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/array.h"
#include "kernel/catalogue/types.h"
#include "kernel/decoding/decoding.h"
#include "rules/field.h"

/* A register is named by its offset, in bytes, in the kernel's struct pt_regs. */
#define NO_REGISTER (-1)

/* An integer is the low `size` bytes of what its recipe reads, extended as `is_signed` says. */
enum recipe_type {
	/* At `offset` in a tracepoint's record: */
	RECIPE_RECORD,          /* an integer */
	RECIPE_RECORD_STRING,   /* `size` bytes, of which none need be NUL */
	RECIPE_RECORD_DATA_LOC, /* 32 bits: a string's size << 16 | its offset in the record */
	RECIPE_RECORD_REL_LOC,  /* likewise, but from the end of those 32 bits */

	/* From the register `base`: */
	RECIPE_REGISTER,      /* an integer, plus `value`; %ah is the offset of %rax plus 1 */
	RECIPE_REGISTER_PAIR, /* the lower 32 bits of an integer; `index` has the upper ones */
	RECIPE_USER_STRING,   /* the address, of `size` bytes, of a string in user memory */

	/* An integer in user memory at base + index * scale + value. Either may be NO_REGISTER. */
	RECIPE_USER_MEMORY,
	RECIPE_CONSTANT, /* `value`, already extended */

	RECIPE_SYSCALL_NUMBER,
	RECIPE_SYSCALL_RETURN,
	RECIPE_SYSCALL_ERRNO,    /* -ret if that is in 1..4095, or 0; keys show errno_name() */
	RECIPE_SYSCALL_DURATION, /* nanoseconds since the entry */

	RECIPE_INDIRECT, /* as its `access` says; see derived.h */
};

#define LIMIT_HOPS 7

enum access_start {
	START_AT_ROOT,     /* the value of another field */
	START_AT_RECORD,   /* the address of the recipe's `offset` in the record */
	START_AT_DATA_LOC, /* the address that 32 bits there give, as for RECIPE_RECORD_DATA_LOC */
};

enum memory {
	MEMORY_RECORD,
	MEMORY_USER,
	MEMORY_EITHER, /* the process's or the kernel's, as each address shows */
};

/* What is at the end of an access, with the recipe's `size`. */
enum access_shape {
	SHAPE_OF_ARRAY,
	SHAPE_OF_ROOT, /* no memory: only the decoding differs */
	SHAPE_OF_INTEGER,
	SHAPE_OF_SOCKET_PORT, /* that of a struct sockaddr; 0 unless it is of IP */

	/* These are strings. The last two are those that bytes_to_nibbles() makes. */
	SHAPE_OF_TEXT,       /* up to a NUL, and within `size` unless that is 0 */
	SHAPE_OF_SLICE,      /* the address of some text, and then its length */
	SHAPE_OF_ROOT_SLICE, /* likewise, but in the root and the field after it */
	SHAPE_OF_BYTES,
	SHAPE_OF_SOCKET_ADDRESS, /* that of a struct sockaddr, as IPv6 has it */
};

/* From the start, each hop is added and a pointer is read there. Then `offset` is added. */
struct access {
	enum access_start start;
	enum memory memory;
	enum access_shape shape;
	uint32_t root; /* the position of that field */
	int32_t hops[LIMIT_HOPS];
	int32_t offset;
	uint8_t hop_count;
	uint8_t pointer_size;
	uint8_t bit_offset; /* of a bit field, which has a count */
	uint8_t bit_count;
	bool is_relative; /* as RECIPE_RECORD_REL_LOC is */
	bool is_swapped;  /* it is in network order */
	bool is_result;   /* as for RECIPE_SYSCALL_ERRNO */
};

/* What is known of a field besides its width. It is only for use during the selection. */
struct declared {
	struct type type;
	const char *type_name; /* in place of that, as tracefs spells it; this one lasts */
	const char *name;      /* of the parameter that it is, or NULL */
};

/* How much of its index register an address takes. */
enum index_width {
	INDEX_WHOLE,
	INDEX_SIGNED_32,
	INDEX_UNSIGNED_32,
};

struct recipe {
	enum recipe_type type;
	uint32_t size;
	bool is_signed;
	bool is_id; /* of a user or a group: unsigned, except that all ones is -1 */
	uint32_t offset;
	int16_t base;
	int16_t index;
	enum index_width index_width;
	uint8_t scale;
	int64_t value;

	enum decoding decoding;
	struct value_names names; /* for DECODE_NAME */
	struct access access;
	struct declared declared;
};

struct field_range recipe_range(const struct recipe *recipe);

static inline int64_t recipe_extend(const struct recipe *recipe, uint64_t bits)
{
	unsigned int unused = 64 - 8 * recipe->size;

	bits <<= unused;
	return recipe->is_signed ? (int64_t)bits >> unused : (int64_t)(bits >> unused);
}

/*
 * When a jump is taken. Each mask that has a bit in common with the register `base` sets its own
 * bit of an index, and that bit of `truth` is the answer.
 */
struct jump_condition {
	uint64_t masks[5];
	uint32_t truth;
	int16_t base;
};

#define JUMP_ALWAYS ((struct jump_condition){ .truth = UINT32_MAX })

/* What a site of a uprobe is for. Only those that count have fields. */
enum site_role {
	SITE_COUNTS,
	SITE_COUNTS_UNLESS_JUMPED_TO, /* an entry that is also the head of a loop */
	SITE_JUMPS_BACK,              /* to such an entry, if its condition holds */
	SITE_RAISES_SEMAPHORE,        /* see semaphore.h */

	/* See tail-calls.h. */
	SITE_HANDS_OVER,
	SITE_FORGETS_UNLESS_HANDED,
	SITE_COUNTS_IF_HANDED, /* a function that is nothing but a return */
};

/* Where a site's jump takes its call, if its condition holds. The site may have any role. */
struct handover {
	uint64_t target; /* an offset in the file; 0 if the site is no such jump */
	uint64_t slot; /* if the loader says where it goes, the address of that word in the file */
	int64_t distance; /* of the slot from the site */
};

#define RETURN_PROBE_PROVIDER "uretprobe"

/*
 * The sites of a return probe are of two kinds. An entry has the arguments, and a return the
 * result.
 */
enum call_side {
	CALL_NONE,
	CALL_ENTRY,
	CALL_RETURN,
};

enum kernel_event_type {
	KERNEL_EVENT_TRACEPOINT,
	KERNEL_EVENT_SYSCALL_ENTRY,
	KERNEL_EVENT_SYSCALL_EXIT,
	KERNEL_EVENT_KPROBE,
	KERNEL_EVENT_UPROBE,
	KERNEL_EVENT_SAMPLE, /* see kernel/pmu/sampling.h */
};

enum syscall_abi {
	SYSCALL_ABI_NATIVE,
	SYSCALL_ABI_COMPAT, /* 32-bit calls into a 64-bit kernel: "compat_" begins their names */
	SYSCALL_ABI_COUNT,
};

/* The number of the event "unknown": every call of its ABI that syscall_name() does not know. */
#define SYSCALL_UNKNOWN (-1)

/* The perf event that samples one CPU. */
struct sampler {
	uint32_t type;
	uint64_t config[3];
	unsigned int modes; /* as in struct pmu_member */
	uint32_t frequency;
	int cpu;
	uint64_t incarnation; /* differs each time that the CPU comes online */
};

/* Each site of a probe is an event of its own: they share a name, but not always their fields. */
struct kernel_event {
	enum kernel_event_type type;
	char *name; /* sched_switch, openat, compat_openat, or the name that a probe was given */
	char *provider; /* sched, syscall, kprobe, uprobe, or a USDT probe's own */

	/*
	 * Why it cannot be counted in full, or NULL. Its series are then partial, with these words.
	 */
	char *shortfall;

	/* For its user to set, if it is in a module: tells one load of that from the next. */
	uint64_t instance;

	const char *print_format; /* of a tracepoint, or NULL */
	struct {
		enum call_side side;
		bool has_trampoline;  /* the kernel puts that in place of the return address */
		bool is_shared;       /* a return that need not have had an entry */
		bool is_borrowed;     /* it is that of a function which this one jumps to */
		uint8_t popped_bytes; /* by which the stack pointer is above that of the entry */
	} call;

	/* In parallel. A field that no recipe can read is left out. */
	struct field *fields;
	struct recipe *recipes;
	size_t field_count;

	union {
		struct {
			uint32_t id; /* the config of a PERF_TYPE_TRACEPOINT event */
		} tracepoint;
		struct {
			enum syscall_abi abi;
			int32_t number;
		} syscall;
		struct {
			char *symbol; /* NULL if the offset is an address */
			uint64_t offset;
			uint64_t variant; /* tells the sites apart; 0 for the one that was named */
		} kprobe;
		struct {
			/*
			 * Names the very file that was read, in this process, while the list lives.
			 */
			const char *path;
			uint64_t offset;           /* in the file */
			uint64_t semaphore_offset; /* in the file, or 0 */
			enum site_role role;
			bool is_in_library;
			struct handover handover;
			union {
				struct jump_condition condition;
				struct {
					int64_t distance; /* from the site */
					uint16_t count;
				} semaphore;
			};
		} uprobe;
		struct sampler sample;
	};
};

static inline bool event_is_entry(const struct kernel_event *event)
{
	return event->call.side == CALL_ENTRY;
}

/* Whether it takes the kernel's own return probe, which is set at the function's entry. */
static inline bool event_is_at_trampoline(const struct kernel_event *event)
{
	return event->call.side == CALL_RETURN && event->call.has_trampoline;
}

/* All zeros is an empty list. It owns all that its events point to. */
struct kernel_events {
	ARRAY(struct kernel_event);
	struct arena arena;
	char *probe_target; /* the path that its uprobes share */
	bool has_file;
	int file;
};

/* Leaves it empty. */
void kernel_events_release(struct kernel_events *events);
