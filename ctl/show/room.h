/*
 * What `show-maps` and `top` say about a channel's room: which metric and label are using it up,
 * and what the series that have left had counted.
 */
#pragma once

#include "ctl/show/selection.h"

struct notice {
	char *text; /* not escaped */
	bool is_warning;
};

struct notices {
	ARRAY(struct notice);
};

void notices_add_room(struct notices *notices, const struct channel *channel,
		      const struct selection *selection);
void notices_clear(struct notices *notices);
