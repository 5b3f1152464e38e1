/* Giving memory back while a thread may still be about to use it. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

/*
 * The range reads as zeros and takes writes from then on, with no moment between; if that fails, it
 * stays as it was. All such ranges are alike, so the kernel merges neighbours, and a process does
 * not run out of mappings however many it has abandoned.
 */
static inline void abandon_memory(void *start, size_t size)
{
	if (mmap(start, size, PROT_READ | PROT_WRITE,
		 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
		return;
	/* After mlockall(MCL_FUTURE), it has just been filled. */
	munlock(start, size);
	madvise(start, size, MADV_DONTNEED);
	madvise(start, size, MADV_DONTFORK);
	madvise(start, size, MADV_DONTDUMP);
}
