/* A channel on its way into an exposition, with what its counters and histograms both need. */
#pragma once

#include "ctl/client/reading.h"
#include "ctl/metrics/exposition.h"

#define GAUGE_HELP "The total of a Tally key that can fall."

struct figure {
	const struct key *key;
	struct total total;
	bool can_fall;
};

struct source {
	struct exposition *exposition;
	const struct tally_trigger_set *triggers; /* may be NULL */
	const struct tally_session_info *session;
	const struct channel *channel;
	const char *labels;     /* of the session and the channel */
	struct figure *figures; /* by the index of the key */
};
