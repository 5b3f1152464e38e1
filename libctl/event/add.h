/* Adding to this CPU's cell: in a restartable sequence if that works, and atomically if not. */
#pragma once

#include <stdint.h>

#include "libctl/event/binding.h"
#include "libctl/event/image.h"
#include "proto/segment.h"

/* glibc's, copied to where one load reaches it. Set before the first plan is. */
extern long rseq_offset __attribute__((visibility("hidden")));

/* @offset is that of a slot from the slot of @cells. */
void add_atomically(const struct cells *cells, uintptr_t offset, int64_t amount);

/* Notes that a sum is @wraps times 2^64 more than its cells say. */
void add_wraps(const struct cells *cells, uintptr_t offset, int64_t wraps);

static inline __attribute__((always_inline)) void add(const struct cells *cells, uintptr_t offset,
						      int64_t amount)
{
#ifdef TALLY_HAS_RSEQ_
	uintptr_t first = PEEK(cells->first);
	uintptr_t cell = first ? first + offset : 0;

	TALLY_RSEQ_ADD_(rseq_offset, image.cpu_limit, cell, amount, "jo %l5\n", refused, wrapped);
	return;
wrapped:
	add_wraps(cells, offset, amount < 0 ? -1 : 1);
	return;
refused:
#endif
	add_atomically(cells, offset, amount);
}

static inline __attribute__((always_inline)) void add_wide(const struct cells *cells,
							   uintptr_t offset, struct wide amount)
{
	add(cells, offset, amount.value);
	if (amount.wraps)
		add_wraps(cells, offset, amount.wraps);
}

/* Like a site's inline add, this does not look for a wrap, which would take it centuries. */
static inline __attribute__((always_inline)) void add_one(const struct cells *cells)
{
#ifdef TALLY_HAS_RSEQ_
	TALLY_RSEQ_ADD_(rseq_offset, image.cpu_limit, cells->first, 1, "", refused);
	return;
refused:
#endif
	add_atomically(cells, 0, 1);
}
