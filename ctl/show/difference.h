/* Compares two readings for `diff`, which calls them A and B: which totals and drops differ. */
#pragma once

#include "ctl/show/sheet.h"

/* One of the rows is NULL for a key that only the other reading has. */
struct key_difference {
	const struct key *key;
	const struct row *a;
	const struct row *b;
};

struct drop_difference {
	enum tally_map_drop_reason reason;
	uint64_t a;
	uint64_t b;
};

struct channel_difference {
	const struct channel *channel; /* A's, or else B's */
	const char *only_in;           /* "A", "B" or NULL */
	struct key_difference *keys;
	size_t key_count;
	struct drop_difference *drops;
	size_t drop_count;
	struct sheet *a;
	struct sheet *b;
};

struct difference {
	struct channel_difference *channels; /* only those that differ */
	size_t channel_count;
};

/* It borrows from both. */
struct difference *difference_between(const struct reading *a, const struct reading *b);
void difference_free(struct difference *difference);
DEFINE_AUTO(difference, difference_free)

/*
 * B less A in decimal, since that can take 65 bits, with @plus before it unless it is negative.
 * NULL if either is not counted. The caller frees it.
 */
char *key_change_text(const struct key_difference *key, const char *plus);
char *drop_change_text(const struct drop_difference *drop, const char *plus);

/* Prints diff's JSON on stdout. @paths are the files of @a and @b. */
void print_difference(char *const paths[2], const struct reading *a, const struct reading *b);
