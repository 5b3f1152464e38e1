/* What a channel did not count, in words. */
#pragma once

#include "ctl/client/reading.h"

/* Such as "Dropped 2 events: map full". The caller frees it. */
char *drop_text(const struct channel *channel, const struct drop *drop);

/* Such as "map full". */
const char *drop_reason_text(enum tally_map_drop_reason reason);
