/* All that top knows and that the user has chosen. Nothing here draws, or talks to a daemon. */
#pragma once

#include "ctl/top/lines.h"

#define SEARCH_SIZE 128

enum order {
	ORDER_RATE,
	ORDER_TOTAL,
	ORDER_NAME,
	ORDER_COUNT,
};

struct level {
	struct subject parent; /* these two are unset for the keys */
	char *parent_label;
	struct lines lines;
	const struct line **shown; /* those that match the search, in the chosen order */
	size_t shown_count;
	size_t cursor;
	bool follows; /* the cursor was moved, and so stays with its line as the order changes */
	char search[SEARCH_SIZE];
};

struct model {
	struct source source;
	double interval;
	char *problem; /* why the reading is out of date, or NULL */
	struct level levels[DEPTH_COUNT];
	enum depth depth;
	enum order order;
	bool reversed;
	bool hides_zeros;
	bool paused;
	bool typing;           /* keys go to the search */
	bool recent_histogram; /* of the last interval, instead of all samples */
	bool shows_help;
};

/* These take @reading and @problem over. */
struct model *model_new(const struct selection *selection, double interval,
			struct reading *reading);
void model_update(struct model *model, struct reading *reading);
void model_set_problem(struct model *model, char *problem);
void model_free(struct model *model);
DEFINE_AUTO(model, model_free)

/* Whether the next reading needs only totals; and whether one with owners is needed at once. */
bool model_wants_totals(const struct model *model);
bool model_awaits_owners(const struct model *model);

/* The line under the cursor, or NULL. */
const struct line *model_selected(const struct model *model);

/* To be called after a change to the order, the search or hides_zeros. */
void model_arrange(struct model *model);

/* Stops at either end. */
void model_move(struct model *model, long lines);
void model_descend(struct model *model);
void model_ascend(struct model *model);
