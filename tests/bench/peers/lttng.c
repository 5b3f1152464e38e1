/* LTTng-UST, which has to record an event for it to be counted. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tests/bench/peers/lttng-provider.h"
#include "tests/bench/programs/work.h"

LOOP(idle, FAST_ROUND, lttng_ust_tracepoint(bench, idle, i))
LOOP(recorded, SLOW_ROUND, lttng_ust_tracepoint(bench, recorded, i))

const struct work module_works[] = {
	{ "lttng_idle", idle, FAST_ROUND, NULL },
	{ "lttng_recorded", recorded, SLOW_ROUND, NULL },
	{ 0 },
};
