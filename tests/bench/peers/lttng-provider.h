/* LTTng-UST reads a provider's header several times over. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/bench/peers/lttng-provider.h"

#if !defined(BENCH_LTTNG_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define BENCH_LTTNG_PROVIDER_H

#include <lttng/tracepoint.h>

#define BENCH_TRACEPOINT(name)                                                 \
	LTTNG_UST_TRACEPOINT_EVENT(bench, name, LTTNG_UST_TP_ARGS(int64_t, i), \
				   LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int64_t, i, i)))

BENCH_TRACEPOINT(idle)
BENCH_TRACEPOINT(recorded)

#endif

#include <lttng/tracepoint-event.h>
