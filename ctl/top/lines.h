/*
 * A line is one row of the list in `top`, with its total, rate and recent rates. The list has three
 * levels: a session's keys, the owners of one key, and one owner's CPUs.
 */
#pragma once

#include "ctl/client/change.h"
#include "ctl/show/sheet.h"

#define HISTORY_LENGTH 60

enum depth {
	DEPTH_KEYS,
	DEPTH_OWNERS,
	DEPTH_CPUS,
	DEPTH_COUNT,
};

/* What a line stands for. It means the same in every reading of one session. */
struct subject {
	uint64_t channel_id;
	uint64_t key_id; /* of a histogram, any one of its keys */
	bool is_histogram;
	enum tally_map_group_type owner_type;
	uint64_t owner; /* a UID, or else a group's ID */
	int cpu;
	enum depth depth; /* says which of the above count */
};

struct history {
	float rates[HISTORY_LENGTH]; /* the latest first; of a level, its values */
	size_t count;
};

struct line {
	struct subject subject;
	char *label;
	const struct channel *channel;
	const struct key *key;
	struct total total; /* of a histogram, its samples */
	long double delta;
	double rate;
	bool has_rate;
	struct history history;
};

struct lines {
	ARRAY(struct line); /* in the order of line_compare() */
};

/* What lines are made from, and borrow from. */
struct source {
	const struct selection *selection;
	struct reading *reading;
	struct change *change; /* NULL until there have been two readings */
};

/* The lines below @parent, or with NULL the keys. They have no history yet. */
struct lines lines_below(const struct source *source, const struct subject *parent);
void lines_clear(struct lines *lines);

/* Gives each line the history that it had in @earlier, and adds its rate. */
void lines_continue(struct lines *lines, const struct lines *earlier);

/* The unit of its total and its rate, if Tally knows that. */
static inline const struct unit *line_unit(const struct line *line)
{
	return line->subject.is_histogram ? NULL : key_unit(line->key);
}

/* By channel and key, or owner, or CPU. 0 for two lines about the same thing. */
int line_compare(const struct line *a, const struct line *b);

/* The rows behind @subject, as totals or as changes. NULL if it is gone. */
struct sheet *subject_sheet(const struct source *source, const struct subject *subject,
			    bool changes);
