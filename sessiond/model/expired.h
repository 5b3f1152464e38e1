/* A metric's expired total is what its series had counted when they left. These add to it. */
#pragma once

#include "sessiond/model/metric-table.h"

/* Adds a cell that would have fed a key with such a @part. */
void expired_add(struct expired *expired, enum series_part part, const struct cell *cell,
		 unsigned int bits);

/* After a change of its unit, puts the metric's expired total in the new one. */
void expired_convert(struct channel_metric *metric);

/* Adds @more, which is in @unit, or with NULL in the metric's own. */
void expired_merge(struct channel_metric *metric, struct expired more, const struct unit *unit);
