/* Draws a whole frame: the title, warnings, the list, the detail and the line of keys. */
#pragma once

#include "ctl/top/list-view.h"

void view_draw(const struct model *model, struct viewport *viewport);
