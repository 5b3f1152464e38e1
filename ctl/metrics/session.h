/* Sessions as metrics. Those of keys begin with tally_, and those about Tally with tallyd_. */
#pragma once

#include "ctl/client/reading.h"
#include "ctl/metrics/exposition.h"

/* The caller frees the result. */
char *channel_labels(const struct tally_session_info *session,
		     const struct tally_map_channel *channel);

/* Its state, without its channels. */
void metrics_add_session(struct exposition *exposition, const struct tally_session_info *session);

void metrics_add_channels(struct exposition *exposition, const struct reading *reading);
