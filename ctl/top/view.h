/* Draws a frame of `top`: the title, warnings, the list, the selected line and the footer. */
#pragma once

#include "ctl/top/list-view.h"

void view_draw(const struct model *model, struct viewport *viewport);
