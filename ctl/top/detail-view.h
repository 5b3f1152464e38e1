/* Draws what there is to say about the line under the cursor: its whole name, or its histogram. */
#pragma once

#include "ctl/top/model.h"

/* Takes up to @most rows above the row @bottom, and gives how many. */
int detail_view_draw(const struct model *model, int bottom, int most);
