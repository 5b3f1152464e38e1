/*
 * The event loop of `top`. It reads the session at each interval, passes keystrokes to the model,
 * and redraws the view, until the user quits or a signal arrives.
 */
#pragma once

#include "ctl/cli/pace.h"
#include "ctl/top/model.h"

/* Gives the terminal back as it was. A signal then ends the process, as it would have at once. */
int loop_run(const struct client *client, struct model *model, struct pace pace);
