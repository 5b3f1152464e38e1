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
