/* A snapshot as plain arrays, which is what the tables, the exports and diff work from. */
#pragma once

#include "base/array.h"
#include "ctl/client/client.h"

struct key {
	const struct tally_series *owner; /* NULL for one that the daemon refused to count */
	const char *unit;                 /* of its metric, or NULL */
	const char *text;
	const char *name;   /* the text up to the labels */
	const char *series; /* what the keys of a histogram have in common */
	enum tally_map_key_kind kind;
	int64_t lowest; /* of a bucket */
	int64_t highest;
	enum tally_map_key_quality quality;
	const char *note;
	uint64_t time_enabled; /* 0 unless it counts PMU events */
	uint64_t time_running;
	uint64_t estimate;
	bool has_estimate;
	bool can_fall;
};

struct group {
	uint64_t id;
	enum tally_map_group_type type;
	enum tally_map_value_type value_type;
	uint64_t owner_id;
	const char *owner_name; /* NULL if there is no owner */
	uint64_t map_count;
	uint64_t entry_count;
	struct tally_map_values_set *values;
	struct entry *entries; /* in a change, these stand for the values */
};

/* A value that is no entry is 0. Entries are in order of key, and then of CPU. */
struct entry {
	uint64_t key;
	unsigned int cpu;
	int64_t value;
	bool overflow;
};

struct drop {
	enum tally_map_drop_reason reason;
	uint64_t count;
};

struct channel {
	const char *name;
	enum tally_map_channel_type type;
	uint64_t id;
	uint64_t max_key_count;
	uint64_t clear_count;
	bool sums_dead_groups;
	bool drops_dead_groups;
	double seconds;   /* 0, but in a change */
	bool was_cleared; /* in those seconds */
	struct key *keys; /* by index */
	uint64_t key_count;
	struct group *groups; /* by type, and then by owner */
	uint64_t group_count;
	struct drop *drops;
	uint64_t drop_count;
	struct tally_map_key_set *key_set;
	struct tally_map_group_set *group_set;
};

struct reading {
	struct tally_snapshot *snapshot;
	struct channel *channels;
	size_t channel_count;
};

struct total {
	int64_t value;
	bool overflow; /* of one of its entries, or of their sum */

	/* For total_add(). */
	bool has_marked_entry;
	int64_t wraps;
};

/* @flags are those of tally_take_snapshot(). */
int reading_of_session(const struct client *client, const char *session, unsigned int flags,
		       struct reading **out);
int reading_of_channel(const struct client *client, const struct tally_map_channel *channel,
		       unsigned int flags, struct reading **out);

/* Takes @snapshot over. On failure it prints nothing, and gives NULL. */
struct reading *reading_of_snapshot(struct tally_snapshot *snapshot);
void reading_free(struct reading *reading);
DEFINE_AUTO(reading, reading_free)

/* Whether it has a total in place of its groups. */
bool reading_is_totals(const struct reading *reading);

/* NULL if there is none. */
struct channel *reading_find(const struct reading *reading, enum tally_map_channel_type type,
			     const char *name);

/* Adds a key that the daemon has refused to count. The texts are borrowed. */
void channel_add_uncounted(struct channel *channel, const char *text, const char *note);

struct entry group_entry(const struct group *group, uint64_t index);

/* Whether @entry is of a key that the channel has, and whose values mean something. */
bool channel_counts(const struct channel *channel, const struct entry *entry);

/* Whether any of its values is not 0, or has wrapped. */
bool channel_has_entries(const struct channel *channel);

uint64_t channel_dropped(const struct channel *channel, enum tally_map_drop_reason reason);

/* The order of a channel's groups, for qsort() and bsearch(). */
int group_compare(const void *left, const void *right);

/* By text, but with a histogram's keys together and its buckets in numeric order. */
int key_compare(const struct key *a, const struct key *b);

/* Wraps, as the counters do, and then says so. The order of the entries makes no difference. */
void total_add(struct total *total, const struct entry *entry);
