/* Draws the list in the middle of `top`, with as many columns as the window has room for. */
#pragma once

#include "ctl/top/model.h"

/* What the view remembers from one frame to the next. */
struct viewport {
	size_t first[DEPTH_COUNT]; /* the line at the top of each level */
	int page;                  /* how many fit */
};

/* Fills @height rows from @top on. */
void list_view_draw(const struct model *model, struct viewport *viewport, int top, int height);
