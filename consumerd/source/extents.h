/*
 * The extents of a sparse file are the parts of it that are not holes. A segment is mostly holes,
 * and reading one through a mapping would allocate its page.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "base/array.h"

struct extent {
	uint64_t start;
	uint64_t end;
};

/* Ascending and apart. */
struct extents {
	ARRAY(struct extent);
	struct timespec changed_at; /* the file's, for extents_refresh() */
};

/* Fills zeroed @extents with at least all that was written before the call. 0 or -errno. */
int extents_scan(struct extents *extents, int fd);

/* Likewise, but keeps an earlier result if it still holds, which takes one quick system call. */
int extents_refresh(struct extents *extents, int fd);
void extents_clear(struct extents *extents);

/* The first extent that ends after @offset, or NULL. */
const struct extent *extents_from(const struct extents *extents, uint64_t offset);

bool extents_cover(const struct extents *extents, uint64_t offset, uint64_t size);

/* Asks the file itself, and so also sees what was written since a scan. */
bool file_has_data(int fd, uint64_t offset, uint64_t size);
