/* Sessions as metrics. Those of keys begin with tally_, and those about Tally with tallyd_. */
#pragma once

#include "ctl/client/reading.h"
#include "ctl/metrics/page.h"

/* The labels of the tallyd_ families that are about a channel. */
const struct label *channel_labels(struct page *page, const struct tally_session_info *session,
				   const struct tally_map_channel *channel);

/* Its state, without its channels. */
void metrics_add_session(struct page *page, const struct tally_session_info *session);

/* Administrators' sessions have to come before the others, which then cannot affect them. */
void metrics_add_channels(struct page *page, const struct reading *reading);
