/*
 * These add an amount to the current CPU's cell of a counter: in a restartable sequence, which
 * needs no locked instruction, if that works, and atomically if not.
 */
#pragma once

#include <stdint.h>

#include "libctl/event/binding.h"
#include "proto/segment.h"

#ifdef TALLY_HAS_RSEQ_
#include <sys/rseq.h>

_Static_assert(RSEQ_SIG == 0x53053053 && offsetof(struct rseq, cpu_id) == 4 &&
		       offsetof(struct rseq, rseq_cs) == 8 && SEGMENT_ROW_SHIFT == 7,
	       "<tally/site.h> has these numbers in its assembly");
#endif

/* How many of a segment's CPUs a restartable sequence may add for: all, or none. */
static inline uint32_t add_cpu_limit(uint32_t cpu_count)
{
#ifdef TALLY_HAS_RSEQ_
	return __rseq_size ? cpu_count : 0;
#else
	(void)cpu_count;
	return 0;
#endif
}

/* @offset is that of a slot from the slot of @cells. */
void add_atomically(const struct cells *cells, uintptr_t offset, int64_t amount);

/* Notes that a sum is @wraps times 2^64 more than its cells say. */
void add_wraps(const struct cells *cells, uintptr_t offset, int64_t wraps);

/* For a cell that holds a double, which stops short of infinity. */
void add_double(const struct cells *cells, uintptr_t offset, double amount);

/* The current CPU's row of the atomic plane; NULL if the plan has been released. */
uint64_t *add_atomic_row(const struct cells *cells, uintptr_t offset);

/* The library is never unloaded, so unlike a site it need not clear rseq_cs. */
HOT void add(long rseq, const struct cells *cells, uintptr_t offset, int64_t amount)
{
#ifdef TALLY_HAS_RSEQ_
	TALLY_RSEQ_ADD_(rseq, cells->cpu_limit, PEEK(cells->first) + offset, amount, "jo %l5\n",
			refused, wrapped);
	return;
wrapped:
	add_wraps(cells, offset, amount < 0 ? -1 : 1);
	return;
refused:
#endif
	(void)rseq;
	add_atomically(cells, offset, amount);
}

HOT void add_wide(const struct cells *cells, uintptr_t offset, struct wide amount)
{
	add(tally_find_rseq_(), cells, offset, amount.value);
	if (amount.wraps)
		add_wraps(cells, offset, amount.wraps);
}

/* How far the adds to a record have come. */
enum progress {
	ADDED_NOTHING,
	ADDED_COUNT,
	ADDED_WRAPPING, /* both, but the sum has wrapped, which is yet to be noted */
	ADDED_ALL,
};

#ifdef TALLY_HAS_RSEQ_

/* clang-format off */

/*
 * A restartable sequence that runs @adds, with the offset of the CPU's row in rcx, unless the epoch
 * has ended. If it does not get to their end, it runs @refusal. The limit vouches for the addresses.
 */
#define RSEQ_IN_EPOCH(adds, refusal)				\
	".pushsection .data.rel.ro.tally, \"aw\"\n"		\
	".balign 32\n"						\
	"1: .long 0, 0\n"					\
	".quad 2f, 3f - 2f, 4f\n"				\
	".popsection\n"						\
	"lea 1b(%%rip), %%rcx\n"				\
	"mov %%rcx, %%fs:8(%[rseq])\n"				\
	"2: mov %%fs:4(%[rseq]), %%ecx\n"			\
	"cmp %[limit], %%ecx\n"					\
	"jae 4f\n"						\
	"cmp %[epoch], %[current]\n"				\
	"jne 4f\n"						\
	"shl $7, %%ecx\n"					\
	adds							\
	"3:\n"							\
	".pushsection .text.tally, \"ax\"\n"			\
	".byte 0x0f, 0xb9, 0x3d\n"				\
	".long 0x53053053\n"					\
	"4: " refusal						\
	".popsection\n"

#define RSEQ_IN_EPOCH_INPUTS						\
	[rseq] "r"(rseq), [limit] "m"(cells->cpu_limit),		\
	[epoch] "r"(epoch), [current] "m"(control->epoch)

/* Like a site's inline add, this does not look for a wrap, which would take it centuries. */
HOT bool add_one_in_epoch(long rseq, const struct cells *cells, uint32_t cell,
			  const struct segment_control *control, uint32_t epoch)
{
	__asm__ goto(RSEQ_IN_EPOCH("addq $1, (%[count], %%rcx)\n", "jmp %l[refused]\n")
		     :
		     : RSEQ_IN_EPOCH_INPUTS,
		       [count] "r"(PEEK(cells->first) + cell * sizeof(int64_t))
		     : "rcx", "cc"
		     : refused);
	return true;
refused:
	return false;
}

/*
 * Adds 1 to one cell and @amount to another, in one sequence. The kernel does not say where it
 * broke one off. But stos both stores the count and moves rdi past it, so rdi does.
 */
HOT enum progress add_pair_in_epoch(long rseq, const struct cells *cells, size_t count_cell,
				    size_t sum_cell, int64_t amount,
				    const struct segment_control *control, uint32_t epoch)
{
	uintptr_t first = PEEK(cells->first);

	__asm__ goto("xor %%edi, %%edi\n"
		     RSEQ_IN_EPOCH("add %[first], %%rcx\n"
				   "lea (%%rcx, %[count], 8), %%rdi\n"
				   "mov (%%rdi), %%rax\n"
				   "inc %%rax\n"
				   "stosq\n"
				   "add %[amount], (%%rcx, %[sum], 8)\n",
				   "test %%rdi, %%rdi\n"
				   "jz %l[refused]\n"
				   "lea (%%rcx, %[count], 8), %%rax\n"
				   "cmp %%rax, %%rdi\n"
				   "je %l[refused]\n"
				   "jmp %l[counted]\n")
		     "jo %l[wrapped]\n"
		     :
		     : RSEQ_IN_EPOCH_INPUTS, [first] "r"(first), [count] "r"(count_cell),
		       [sum] "r"(sum_cell), [amount] "r"(amount)
		     : "rax", "rcx", "rdi", "cc"
		     : refused, counted, wrapped);
	return ADDED_ALL;
refused:
	return ADDED_NOTHING;
counted:
	return ADDED_COUNT;
wrapped:
	return ADDED_WRAPPING;
}

/* clang-format on */

#endif
