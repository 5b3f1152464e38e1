/* A reading as tables: one for each channel, owner or CPU, and under them what was dropped. */
#pragma once

#include <stdio.h>

#include "ctl/show/selection.h"

/* Each table begins with an empty line. */
void show_channel(FILE *stream, const struct channel *channel, const struct selection *selection,
		  const char *title);
void show_maps(FILE *stream, const struct reading *reading, const struct selection *selection);
void show_everything(FILE *stream, const struct reading *reading);

/* Such as "Channel c (user)". The caller frees it. */
char *channel_title(const struct channel *channel);

/* Such as "Dropped 2 events: map full". The caller frees it. */
char *drop_text(const struct channel *channel, const struct drop *drop);

/* Such as "map full". */
const char *drop_reason_text(enum tally_map_drop_reason reason);
