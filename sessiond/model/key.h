/*
 * A channel's keys. A key keeps its index while its channel lives, since readers cache indices.
 *
 * Fixed keys, which need no field, are admitted while there are fewer than the limit of *them*, so
 * no noisy field can crowd them out. Keys from fields get whatever room all keys together leave.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/index.h"
#include "proto/fixed-limits.h"
#include "proto/segment.h"
#include "sessiond/model/cells.h"
#include "sessiond/model/quota.h"

/* The part of a histogram, as in "[129..256]", comes on top of the limit. */
#define KEY_TEXT_MAX (LIMIT_KEY_LENGTH + sizeof("[-9223372036854775808..-9223372036854775808]") - 1)

/* As in control.proto. */
enum key_kind {
	KEY_COUNTER,
	KEY_HISTOGRAM_BUCKET,
	KEY_HISTOGRAM_SUM,
	KEY_HISTOGRAM_COUNT,
};

struct key_form {
	const char *text;
	enum key_kind kind;
	uint32_t name_length;
	uint32_t series_length;
	int64_t lowest;
	int64_t highest;
};

/* Of the kernel counters that feed a key, since the last clear. Times are in nanoseconds. */
struct key_times {
	uint64_t enabled;
	uint64_t running;
	uint64_t estimate; /* of the total, had they run all the time */
};

struct key {
	struct key_form form;
	uint32_t index;
	uint32_t slot; /* 0 unless it is fixed */
	bool can_fall;
	struct key *count;   /* of its histogram, once it has been fed as a bucket */
	struct value shared; /* its value in the shared group */

	/* Kernel counters: why it is not exact, if it is not; and whether any has run at all. */
	char *note;
	bool has_counted;
	struct key_times times; /* as of the latest sample */
};

struct keys {
	uint32_t limit;
	ARRAY(struct key *) all;   /* by index */
	ARRAY(struct key *) fixed; /* by slot, less SEGMENT_FIRST_FIXED_SLOT */
	struct index by_text;

	struct receipt receipt; /* with no account, keys are free */
	struct receipt journal_receipt;
	enum drop_reason drop_reason; /* why the latest key was refused: a full map, or a quota */
};

void keys_init(struct keys *keys, uint32_t limit);
void keys_destroy(struct keys *keys);

static inline uint32_t keys_first_field_slot(const struct keys *keys)
{
	return SEGMENT_FIRST_FIXED_SLOT + keys->limit;
}

struct key *keys_find(const struct keys *keys, const char *text);
struct key *keys_find_slot(const struct keys *keys, uint32_t slot);

/*
 * These find or add; -ENOSPC means no room, for drop_reason. The second adds all @count, or none.
 */
int keys_admit_fixed(struct keys *keys, const char *text, struct key **key);
int keys_admit_from_fields(struct keys *keys, const struct key_form *forms, size_t count,
			   struct key **admitted);

/* Adds a key that is not there yet, whatever the limit. NULL if memory runs out. */
struct key *keys_restore(struct keys *keys, const struct key_form *form);

void key_set_note(struct key *key, const char *note);
