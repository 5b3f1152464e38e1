/*
 * Compares two readings for `diff`, which calls them A and B: which totals and drops differ. If B
 * is a later reading of the same channel, the changes add up to what was counted in between, even
 * if series have left.
 */
#pragma once

#include "ctl/show/sheet.h"

/* One of the rows is NULL for a key that only the other reading has. */
struct key_difference {
	const struct key *key;
	const struct row *a;
	const struct row *b;
	bool has_left; /* A's key has; if B has the key too, it has returned and counts from zero */
};

/* One metric's. A side from which no series has left is all zeros. */
struct expired_difference {
	struct expired a;
	struct expired b;
	struct total change; /* of what expired_amount() gives */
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
	ARRAY(struct expired_difference) expired;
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
 * NULL if there is none that means anything. The caller frees it.
 */
char *key_change_text(const struct key_difference *key, const char *plus);
char *total_change_text(const struct total *change, const char *plus);
char *drop_change_text(const struct drop_difference *drop, const char *plus);

/* Its total, or for a histogram its count of samples. */
struct total expired_amount(const struct expired *expired);

/* Prints diff's JSON on stdout. @paths are the files of @a and @b. */
void print_difference(char *const paths[2], const struct reading *a, const struct reading *b);
