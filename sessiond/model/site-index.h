/*
 * A site index has a program's sites by name, so that a rule looks only at those that begin or end
 * as its pattern does. Planning then takes time for the matches, and not for every trigger and
 * every site. Sorting takes longer than trying a few patterns on all, so it waits until it has a
 * use.
 */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/array.h"

struct site;

struct site_index {
	const struct site *sites;
	size_t count;
	size_t find_count;
	uint32_t *by_start; /* positions, in order of name */
	uint32_t *by_end;   /* likewise, of the names read backward */
};

typedef ARRAY(uint32_t) site_positions_t;

static inline void site_positions_free(site_positions_t *positions)
{
	free(positions->items);
}

#define AUTO_POSITIONS __attribute__((cleanup(site_positions_free))) site_positions_t

/* Borrows @sites. 0 or -ENOMEM. */
int site_index_init(struct site_index *index, struct arena *arena, const struct site *sites,
		    size_t count);

/*
 * Fills the empty @found with the ascending positions of at least the sites that @pattern matches.
 */
int site_index_find(struct site_index *index, const char *pattern, site_positions_t *found);
