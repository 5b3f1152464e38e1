/* What each key does to the model. */
#pragma once

#include "ctl/top/model.h"

/* One line of the help. A list ends with NULL keys. */
struct key_help {
	const char *keys;
	const char *meaning;
};

extern const struct key_help key_helps[];

/* @key is a byte or a KEY_* of curses, and @page the lines on the screen. False means quit. */
bool keyboard_press(struct model *model, int key, int page);
